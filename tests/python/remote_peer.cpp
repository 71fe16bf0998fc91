// The C++ side of the tests of stores.

#include <torch/nn/module.h>

#include <hodcart/file_dataset.hpp>
#include <hodcart/params.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>
#include <iostream>

#include "requests.hpp"

using namespace hodcart;
using namespace testing;

namespace {

std::shared_ptr<Dataset> dataset_in(const Dict& request) {
  const auto source = request["source"].as<std::string>();
  const auto paths = option_in<Paths>(request, "paths");
  const auto root = option_in<std::string>(request, "root");
  const ImageOptions pictures{.size = 8, .crop = Crop::random_resized};
  if (source == "shards")
    return tar_shards(paths, {"png", "cls"}, {.index = option_in<std::string>(request, "index")});
  if (source == "pictures in shards") return std::make_shared<ImageShards>(paths, pictures);
  if (source == "folder") return std::make_shared<ImageFolder>(paths[0], pictures);
  if (source == "files") return select_fields(file_dataset(paths), {"bytes"});
  if (source == "coco") return coco_boxes(root, paths[0], pictures);
  if (source == "tokens") return packed(token_files(paths), {.length = 512});
  if (source == "documents") return token_files(paths);
  auto table = table_files(paths, {.columns = option_in<Names>(request, "columns")});
  if (source == "manifest") return with_files(table, "path", "bytes", root);
  if (source == "mix") return mix({{table, 1}, {table_files(paths), 2}});
  if (source == "filtered")
    return filter(table, [](const Example& row) { return row.integer("id") % 3 == 0; });
  return table;
}

/// Lets the test act, and goes on when it has.
void pause_at(std::string_view moment, const Dict& request) {
  if (std::ranges::count(option_in<Names>(request, "pause"), moment) == 0) return;
  std::cout << moment << '\n' << std::flush;
  std::cin.ignore();
}

Dict answer(const Dict& request) {
  if (request.contains("load")) {
    return {{"value", load(request["load"].as<std::string>(), {.mmap = request.contains("mmap")})}};
  }
  if (request.contains("load_params")) {
    torch::nn::Module module;
    const at::Tensor weight = module.register_parameter("weight", request["like"].as<at::Tensor>());
    load_params(module, request["load_params"].as<std::string>());
    return {{"value", weight.detach()}};
  }
  const auto dataset = dataset_in(request);
  pause_at("opened", request);
  const auto [rank, ranks] = option_in(request, "shard", std::pair(0, 1));
  const Loader loader(dataset,
                      {.batch_size = option_in(request, "batch_size", 16),
                       .order = request.contains("streamed") ? Order::streamed : Order::shuffled,
                       .workers = 2,
                       .shard = {rank, ranks},
                       .on_error = OnError::skip});
  List batches;
  Value position;
  for (const Batch& batch : loader.epoch(0, option_in<Value>(request, "position"))) {
    batches.push_back(batch.tensors());
    position = batch.position();
    if (std::ssize(batches) != option_in(request, "steps", -1)) continue;
    pause_at("leaving", request);
    if (request.contains("exit")) std::exit(0);
    break;
  }
  return {{"batches", batches}, {"position", position}};
}

}  // namespace

int main(int /*argc*/, char** argv) { answer_all(argv, answer); }
