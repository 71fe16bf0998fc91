// Ragged fields, maps, shards and passes, and orders over more data than the memory budget.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <hodcart/tables.hpp>
#include <hodcart/tar_shards.hpp>
#include <numeric>

#include "trial.hpp"

namespace bench {
namespace {

using hodcart::Batch;
using hodcart::Example;
using hodcart::Extent;
using hodcart::Row;
using Data = std::shared_ptr<const hodcart::Dataset>;

constexpr std::int64_t short_rows = 1'000'000;
constexpr std::int64_t mean_bytes = 64;

/// Letters and spaces, of which each short row takes a part.
const std::string& prose() {
  static const std::string text = [] {
    hodcart::Random random(0);
    std::string letters((short_rows + 2) * mean_bytes, ' ');
    for (char& letter : letters) {
      if (random.bernoulli(0.8)) letter = static_cast<char>('a' + random.integer(0, 26));
    }
    return letters;
  }();
  return text;
}

std::string_view sentence(std::int64_t index) {
  return std::string_view(prose()).substr(index * mean_bytes,
                                          mean_bytes / 2 + index % (mean_bytes + 1));
}

/// `take` gives a number for each batch, whose mean by example the contenders must agree on.
template <class Take>
Measurements shuffled_epoch(const Data& dataset, Take take) {
  double total = 0;
  const double seconds = seconds_of([&] {
    const hodcart::Loader loader(
        dataset, {.batch_size = 256, .order = hodcart::Order::shuffled, .workers = 2});
    for (const Batch& batch : loader.epoch(0)) total += static_cast<double>(take(batch));
  });
  const auto examples = static_cast<double>(dataset->size());
  return {{"rate", examples / seconds}, {"mean", total / examples}};
}

Measurements short_fields(const Request& request) {
  static_cast<void>(prose());
  if (request.contender() == "fixed") {
    const auto fill = [](Row& row) {
      std::memcpy(row.uninitialized_span<std::uint8_t>(0).data(), sentence(row.index()).data(),
                  mean_bytes);
    };
    return shuffled_epoch(
        hodcart::make_dataset(short_rows, {{"text", at::kByte, {mean_bytes}}}, fill),
        [](const Batch& batch) { return batch[0].numel(); });
  }
  const bool is_ragged = request.contender() == "ragged";
  const hodcart::Field field{"text", at::kByte, {-1}, is_ragged ? Extent::ragged : Extent::padded};
  const auto fill = [](Row& row) { row.set_text(0, sentence(row.index())); };
  return shuffled_epoch(hodcart::make_dataset(short_rows, {field}, fill), [&](const Batch& batch) {
    if (is_ragged) return batch.values("text").numel();
    const at::Tensor lengths = batch.lengths("text");
    const auto* first = lengths.const_data_ptr<std::int64_t>();
    return std::reduce(first, first + lengths.numel());
  });
}

Measurements mapped_fields(const Request& request) {
  static_cast<void>(prose());
  const auto fill = [](Row& row) {
    row.span<std::int64_t>("id")[0] = row.index();
    row.set_text("text", sentence(row.index()));
  };
  const auto count_words = [](std::string_view text, Row& out) {
    out.span<std::int64_t>("words")[0] = std::ranges::count(text, ' ') + 1;
  };
  const hodcart::Field words{"words", at::kLong, {}};
  const std::vector<hodcart::Field> fields{{"id", at::kLong, {}}, hodcart::text_field("text")};
  Data dataset = hodcart::make_dataset(short_rows, {fields[0], fields[1], words}, [&](Row& row) {
    fill(row);
    count_words(sentence(row.index()), row);
  });
  if (request.contender() == "with_fields") {
    dataset = hodcart::with_fields(
        hodcart::make_dataset(short_rows, fields, fill), {words},
        [&](const Example& in, Row& out) { count_words(in.text("text"), out); });
  }
  return shuffled_epoch(dataset, [](const Batch& batch) {
    const auto* first = batch["words"].const_data_ptr<std::int64_t>();
    return std::reduce(first, first + batch.size());
  });
}

// The peer knows where the members lie without an index: each has a header and one block.
Measurements tar_members(const Request& request) {
  constexpr std::int64_t tar_block = 512;
  const std::string folder = request.text("data");
  const std::int64_t in_shard = request.number("members");
  const std::int64_t bytes = request.number("bytes");
  static const Data shards = hodcart::tar_shards({folder}, {"txt"});
  const auto open_and_read = [&](Row& row) {
    const std::string path = folder + '/' + std::to_string(row.index() / in_shard) + ".tar";
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat before{};
    struct stat after{};
    const bool is_read = fstat(file, &before) == 0 &&
                         pread(file, row.uninitialized_text(0, bytes).data(), bytes,
                               (2 * (row.index() % in_shard) + 1) * tar_block) == bytes &&
                         fstat(file, &after) == 0;
    close(file);
    require(is_read && before.st_mtime == after.st_mtime, "the member is read");
  };
  const Data dataset = request.contender() == "hodcart"
                           ? shards
                           : hodcart::make_dataset(shards->size(), shards->fields(), open_and_read);
  return shuffled_epoch(dataset, [](const Batch& batch) {
    std::int64_t first_letters = 0;
    for (const std::string_view text : batch.texts("txt")) first_letters += text[0];
    return first_letters;
  });
}

/// From opening the file to a dataset whose result is stored. The second start finds it there.
Measurements stored_pass(const Request& request) {
  const std::filesystem::path cache = request.text("cache");
  const auto start = [&]() -> Data {
    const Data table = hodcart::table_files({request.text("data")});
    const hodcart::PassOptions options{.cache = cache, .workers = 2};
    if (request.text("work") == "filter") {
      return hodcart::filter(
          table,
          [](const Example& in) { return in.number("score") >= 3 && in.text("text").size() > 200; },
          options);
    }
    const auto lower = [](const Example& in, Row& out) {
      const std::string_view text = in.text("text");
      const auto to_lower = [](char letter) {
        return letter >= 'A' && letter <= 'Z' ? letter + 32 : letter;
      };
      std::ranges::transform(text, out.uninitialized_text(0, std::ssize(text)).begin(), to_lower);
      out.span<std::int64_t>(1)[0] = std::ssize(text);
    };
    return hodcart::cached(
        hodcart::with_fields(table, {hodcart::text_field("text"), {"chars", at::kLong, {}}}, lower),
        options);
  };
  std::filesystem::remove_all(cache);
  Data first;
  Data second;
  const double seconds = seconds_of([&] { first = start(); });
  const std::int64_t rows = first->size();
  first = nullptr;
  const double again = seconds_of([&] { second = start(); });
  require(second->size() == rows, "the second start has the same rows");
  second = nullptr;
  std::filesystem::remove_all(cache);
  return {
      {"milliseconds", 1e3 * seconds}, {"again", 1e3 * again}, {"rows", static_cast<double>(rows)}};
}

Data over_budget_dataset(const std::string& way, const Data& table) {
  if (way == "split") return hodcart::concat(hodcart::split(table, {0.9, 0.1}));
  if (way == "packed of a split") return hodcart::packed(hodcart::split(table, {0.99, 0.01})[0]);
  if (way != "mix of 10 parts") return table;
  std::vector<hodcart::MixSource> parts;
  for (const auto& part : hodcart::split(table, std::vector(10, 0.1))) parts.push_back({part});
  return hodcart::mix(parts);
}

/// From opening a table of twice the budget to the end of its first epoch.
Measurements over_budget(const Request& request) {
  using hodcart::Order;
  const std::string& way = request.contender();
  const std::map<std::string, Order> orders{{"shuffled", Order::shuffled},
                                            {"with_replacement", Order::with_replacement},
                                            {"block_shuffled", Order::block_shuffled},
                                            {"streamed", Order::streamed},
                                            {"packed of a split", Order::shuffled},
                                            {"max_tokens", Order::shuffled},
                                            {"max_tokens, streamed", Order::streamed}};
  hodcart::LoaderOptions options{.batch_size = 64,
                                 .order = orders.contains(way) ? orders.at(way) : Order::sequential,
                                 .workers = 2};
  if (way.starts_with("max_tokens")) {
    options.batch_size = 1;
    options.max_tokens = 64 * 1024;
  }
  setenv("HODCART_MEMORY", request.text("budget").c_str(), 1);
  setenv("HODCART_CACHE", request.text("cache").c_str(), 1);
  std::filesystem::remove_all(request.text("cache"));
  warm_free_memory(3 * request.number("budget"));
  double seconds = 0;
  const double peak = peak_mib_of([&] {
    seconds = seconds_of([&] {
      const Data dataset = over_budget_dataset(way, hodcart::table_files({request.text("data")}));
      std::int64_t rows = 0;
      for (const Batch& batch : hodcart::Loader(dataset, options).epoch(0)) rows += batch.size();
      require(rows == dataset->size(), "the epoch is whole");
    });
  });
  return {{"milliseconds", 1e3 * seconds},
          {"peak", 100 * peak * (1 << 20) / static_cast<double>(request.number("budget"))}};
}

}  // namespace

Trials dataset_trials() {
  return {{"short_fields", short_fields},
          {"mapped_fields", mapped_fields},
          {"tar_members", tar_members},
          {"stored_pass", stored_pass},
          {"over_budget", over_budget}};
}

}  // namespace bench
