#include <fmt/format.h>

#include <fstream>
#include <hodcart/tables.hpp>
#include <hodcart/tokens.hpp>
#include <nlohmann/json.hpp>

#include "trial.hpp"

namespace bench {
namespace {

constexpr int table_columns = 40;

hodcart::TableOptions stacked(std::optional<std::int64_t> cache_bytes = {}) {
  hodcart::TableOptions options{.stack = {{"x", {}}}, .cache_bytes = cache_bytes};
  for (int i = 0; i < table_columns; ++i) options.stack[0].second.push_back(fmt::format("c{}", i));
  return options;
}

/// From opening the file to its last batch.
Measurements streamed_epoch(const Request& request, const hodcart::TableOptions& options) {
  std::int64_t rows = 0;
  std::int64_t batches = 0;
  double values = 0;
  const double seconds = seconds_of([&] {
    const hodcart::Loader loader(
        hodcart::table_files({request.text("data")}, options),
        {.batch_size = 4096, .order = hodcart::Order::streamed, .workers = 2});
    for (const hodcart::Batch& batch : loader.epoch(0)) {
      rows += batch.size();
      values += batch[0].const_data_ptr<float>()[batch[0].numel() - 1];
      ++batches;
    }
  });
  require(rows == request.number("rows"), "every row comes once");
  return {{"rate", static_cast<double>(rows) / seconds},
          {"mean_value", values / static_cast<double>(batches)}};
}

/// What bench/table_shapes.py asks for.
hodcart::TableOptions options_for(const nlohmann::json& work) {
  hodcart::TableOptions options{.columns = work["columns"]};
  if (!work["floats"].empty()) {
    options.stack.emplace_back("floats", work["floats"]);
    options.dtypes["floats"] = at::kFloat;
    options.nulls["floats"] = 0;
  }
  if (work["categories"].empty()) return options;
  options.stack.emplace_back("labels", work["categories"]);
  if (work["buckets"] == 0) {
    options.classes["labels"] = {};
  } else {
    options.hash["labels"] = work["buckets"];
  }
  return options;
}

/// Gives a trial a disk cache of its own, which is empty at first.
class EmptyCache {
 public:
  explicit EmptyCache(const Request& request) : folder_(request.text("cache")) {
    std::filesystem::remove_all(folder_);
    setenv("HODCART_CACHE", folder_.c_str(), /*replace=*/1);
  }
  EmptyCache(const EmptyCache&) = delete;
  EmptyCache& operator=(const EmptyCache&) = delete;
  ~EmptyCache() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

 private:
  std::filesystem::path folder_;
};

/// From opening a table for the first time to the end of its first epoch.
Measurements table_epoch(const Request& request) {
  const auto work = nlohmann::json::parse(request.text("work"));
  const EmptyCache cache(request);
  warm_free_memory(std::size_t{1} << 30);
  std::optional<hodcart::Loader> loader;
  std::int64_t rows = 0;
  const double seconds = seconds_of([&] {
    std::shared_ptr<hodcart::Dataset> table =
        hodcart::table_files({request.text("data")}, options_for(work));
    if (work["packed"] != 0) table = hodcart::packed(table, {.length = work["packed"]});
    loader.emplace(
        table, hodcart::LoaderOptions{
                   .batch_size = work["batch"], .order = hodcart::Order::streamed, .workers = 2});
    for (const hodcart::Batch& batch : loader->epoch(0)) rows += batch.size();
  });
  return {{"milliseconds", 1e3 * seconds}, {"rows", static_cast<double>(rows)}};
}

/// From opening a table to its first batch, once another start has read it.
Measurements second_start(const Request& request) {
  const EmptyCache cache(request);
  const auto start = [&] {
    const hodcart::Loader loader(
        hodcart::table_files({request.text("data")}, {.classes = {{"kind", {}}}}),
        {.batch_size = 256, .workers = 2});
    require((*loader.epoch(0).begin()).size() == 256, "the first batch is full");
  };
  start();
  return {{"milliseconds", 1e3 * seconds_of(start)}};
}

Measurements compressed_text(const Request& request) {
  const EmptyCache cache(request);
  setenv("HODCART_MEMORY", request.text("budget").c_str(), /*replace=*/1);
  std::int64_t rows = 0;
  const double peak = peak_mib_of([&] {
    const hodcart::Loader loader(
        hodcart::table_files({request.text("data")}),
        {.batch_size = 256, .order = hodcart::Order::streamed, .workers = 2});
    for (const hodcart::Batch& batch : loader.epoch(0)) rows += batch.size();
  });
  require(rows == request.number("rows"), "every row comes once");
  return {{"peak", 100 * peak * (1 << 20) / static_cast<double>(request.number("budget"))}};
}

double bytes_read() {
  std::ifstream counters("/proc/self/io");
  std::string name;
  double bytes = 0;
  counters >> name >> bytes;
  return bytes;
}

Measurements small_cache(const Request& request) {
  const std::int64_t cache =
      request.number("rows") * table_columns * std::int64_t{sizeof(float)} / 10;
  Measurements measured;
  const double before = bytes_read();
  const double peak = peak_mib_of([&] { measured = streamed_epoch(request, stacked(cache)); });
  measured["peak"] = 100 * peak * (1 << 20) / static_cast<double>(cache);
  measured["read"] = 100 * (bytes_read() - before) /
                     static_cast<double>(std::filesystem::file_size(request.text("data")));
  return measured;
}

}  // namespace

Trials table_trials() {
  return {{"table_epoch", table_epoch},
          {"second_start", second_start},
          {"compressed_text", compressed_text},
          {"small_cache", small_cache}};
}

}  // namespace bench
