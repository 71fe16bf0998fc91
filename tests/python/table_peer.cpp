// The C++ side of the tests of tables and tar shards.

#include <hodcart/tables.hpp>
#include <hodcart/tokens.hpp>

#include "requests.hpp"

using namespace hodcart;
using namespace testing;

namespace {

std::shared_ptr<Dataset> table_in(const Dict& request, Dict& reply) {
  if (request.contains("shards")) {
    return tar_shards(option_in<Paths>(request, "shards"), option_in<Names>(request, "members"),
                      shard_options_in(request, reply));
  }
  TableOptions options;
  read_option(request, "columns", options.columns);
  read_option(request, "stack", options.stack);
  read_option(request, "dtypes", options.dtypes);
  read_option(request, "nulls", options.nulls);
  read_option(request, "classes", options.classes);
  read_option(request, "block_bytes", options.cache_bytes);
  read_option(request, "text", options.text);
  read_option(request, "delimiter", options.delimiter);
  read_option(request, "decimal_point", options.decimal_point);
  read_option(request, "header_line", options.header_line);
  read_option(request, "names", options.names);
  read_option(request, "quote", options.quote);
  read_option(request, "escape", options.escape);
  read_option(request, "padding", options.padding);
  read_option(request, "keep_empty_rows", options.keep_empty_rows);
  read_option(request, "missing", options.missing);
  read_option(request, "thousands", options.thousands);
  read_option(request, "units", options.units);
  read_option(request, "hash", options.hash);
  read_option(request, "unknown", options.unknown);
  read_option(request, "ragged", options.ragged);
  read_option(request, "lines", options.lines);
  read_option(request, "split", options.split);
  const std::shared_ptr<Table> table = table_files(option_in<Paths>(request, "files"), options);
  if (request.contains("classes_of"))
    reply.set("classes", table->classes(request["classes_of"].as<std::string>()));
  return table;
}

Dict answer(const Dict& request) {
  Dict reply;
  std::shared_ptr<Dataset> dataset = table_in(request, reply);
  if (request.contains("cached")) dataset = cached(dataset, request["cached"].as<std::string>());
  if (request.contains("packed"))
    dataset = packed(dataset, {.length = request["packed"].as<int>()});
  List skipped;
  LoaderOptions options{
      .batch_size = option_in(request, "batch_size", 1 << 20),
      .order = request.contains("streamed") ? Order::streamed : Order::sequential,
      .workers = 2,
      .on_error = OnError::skip,
      .max_skipped = 1 << 20,
      .on_skip = [&](const SkippedExample& example) { skipped.push_back(example.message); },
      .lanes = 2};
  read_option(request, "max_tokens", options.max_tokens);
  const Loader loader(dataset, options);
  if (request.contains("warm")) static_cast<void>(loader.batch(0, 0));
  replace_file(request);
  List batches;
  for (const Batch& batch : loader.epoch(0)) batches.push_back(batch.tensors());
  reply.set("batches", batches);
  reply.set("skipped", skipped);
  return reply;
}

}  // namespace

int main(int /*argc*/, char** argv) { answer_all(argv, answer); }
