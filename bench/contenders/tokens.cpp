#include <fcntl.h>
#include <sys/mman.h>

#include <hodcart/tokens.hpp>
#include <numeric>
#include <thread>

#include "trial.hpp"

namespace bench {
namespace {

constexpr std::int64_t row_length = 2048;
constexpr std::int64_t rows_in_batch = 16;
constexpr std::uint16_t separator = 50256;

auto documents_of(const Request& request) {
  return hodcart::token_files({request.text("data") + ".idx"});
}

/// Two threads write the same four fields of shuffled rows, each into one batch of its own.
Measurements bare_loop(const std::string& path) {
  const std::size_t bytes = std::filesystem::file_size(path);
  static const auto* const tokens = static_cast<const std::uint16_t*>(
      mmap(nullptr, bytes, PROT_READ, MAP_SHARED, open(path.c_str(), O_RDONLY), 0));
  const auto rows = static_cast<std::int64_t>(bytes / 2 - 1) / row_length;
  std::atomic<std::int64_t> token_sum = 0;
  const auto write_rows = [&](std::int64_t first) {
    std::vector<std::int64_t> batch(4 * rows_in_batch * row_length);
    std::int64_t sum = 0;
    for (std::int64_t i = first; i < rows; i += 2) {
      const std::uint16_t* __restrict in = tokens + i * 1'000'003 % rows * row_length;
      const auto field = [&](int k) {
        return &batch[(k * rows_in_batch + i / 2 % rows_in_batch) * row_length];
      };
      std::copy_n(in, row_length, field(0));
      std::copy_n(in + 1, row_length, field(1));
      for (std::int64_t begin = 0, segment = 1; begin < row_length; ++segment) {
        const std::int64_t found = std::find(in + begin, in + row_length, separator) - in;
        const std::int64_t end = std::min(found + 1, row_length);
        std::iota(field(2) + begin, field(2) + end, std::int64_t{0});
        std::fill(field(3) + begin, field(3) + end, segment);
        if (found < row_length) field(1)[found] = -100;
        begin = end;
      }
      sum += field(0)[0];
      asm volatile("" : : "r"(batch.data()) : "memory");
    }
    token_sum += sum;
  };
  const double seconds = seconds_of([&] {
    const std::jthread other(write_rows, 1);
    write_rows(0);
  });
  return {{"rate", static_cast<double>(rows * row_length) / seconds},
          {"mean_token", static_cast<double>(token_sum) / static_cast<double>(rows)}};
}

Measurements packed_rows(const Request& request) {
  if (request.contender() == "a bare loop") return bare_loop(request.text("data") + ".bin");
  static const auto rows = hodcart::packed(documents_of(request), {.length = row_length});
  const hodcart::Loader loader(
      rows, {.batch_size = rows_in_batch, .order = hodcart::Order::shuffled, .workers = 2});
  std::int64_t sum = 0;
  const double seconds = seconds_of([&] {
    for (const hodcart::Batch& batch : loader.epoch(0)) {
      const auto* tokens = batch[0].const_data_ptr<std::int64_t>();
      for (std::int64_t row = 0; row < batch.size(); ++row) sum += tokens[row * row_length];
    }
  });
  const auto count = static_cast<double>(rows->size());
  return {{"rate", count * row_length / seconds}, {"mean_token", static_cast<double>(sum) / count}};
}

Measurements whole_packing(const Request& request) {
  const auto documents = documents_of(request);
  const auto count = static_cast<double>(documents->size());
  double tokens = 0;
  for (std::int64_t i = 0; i < documents->size(); ++i)
    tokens += static_cast<double>(documents->length(i, 0));
  std::shared_ptr<hodcart::Dataset> rows;
  double seconds = 0;
  const double mib = peak_mib_of([&] {
    seconds = seconds_of([&] {
      rows = hodcart::packed(documents, {.length = row_length, .packing = hodcart::Packing::whole});
    });
  });
  return {{"padding", 100 * (1 - tokens / static_cast<double>(rows->size() * row_length))},
          {"rate", count / seconds},
          {"bytes", mib * (1 << 20) / count}};
}

Measurements budgeted_batches(const Request& request) {
  const std::int64_t budget = request.number("budget");
  const hodcart::Loader loader(documents_of(request),
                               {.batch_size = 512,
                                .order = hodcart::Order::shuffled,
                                .workers = 2,
                                .on_error = hodcart::OnError::skip,
                                .max_skipped = 1000,
                                .on_skip = [](const hodcart::SkippedExample&) {},
                                .max_tokens = budget});
  double tokens = 0;
  double places = 0;
  double batches = 0;
  for (const hodcart::Batch& batch : loader.epoch(0)) {
    tokens += batch.lengths("tokens").sum().item<double>();
    places += static_cast<double>(batch[0].numel());
    ++batches;
  }
  return {{"padding", 100 * (1 - tokens / places)},
          {"unused", 100 * (1 - tokens / batches / static_cast<double>(budget))}};
}

Measurements huge_mix(const Request& request) {
  const double before = anonymous_mib();
  std::optional<hodcart::Loader> loader;
  const double seconds = seconds_of([&] {
    const auto source = [&] {
      return hodcart::packed(documents_of(request), {.length = row_length});
    };
    loader.emplace(hodcart::mix({{source(), 0.7}, {source(), 0.3}}),
                   hodcart::LoaderOptions{.batch_size = rows_in_batch, .workers = 2});
    require(loader->epoch(0).begin()->size() == rows_in_batch, "the first batch is whole");
  });
  return {{"milliseconds", 1e3 * seconds}, {"memory", std::max(anonymous_mib() - before, 0.0)}};
}

}  // namespace

Trials token_trials() {
  return {{"packed_rows", packed_rows},
          {"whole_packing", whole_packing},
          {"budgeted_batches", budgeted_batches},
          {"huge_mix", huge_mix}};
}

}  // namespace bench
