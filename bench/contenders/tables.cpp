#include <fmt/format.h>

#include <fstream>
#include <hodcart/tables.hpp>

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

Measurements parquet_rows(const Request& request) { return streamed_epoch(request, stacked()); }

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

Trials table_trials() { return {{"parquet_rows", parquet_rows}, {"small_cache", small_cache}}; }

}  // namespace bench
