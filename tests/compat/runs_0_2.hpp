#pragma once

// The runs whose positions and later batches release 0.2 wrote to stored/runs_0_2.pt. This file
// compiles against that release too.

#include <hodcart/tables.hpp>
#include <hodcart/tar_shards.hpp>
#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>

#include "sources/documents.hpp"

namespace testing {

struct StoredRun {
  std::shared_ptr<const hodcart::Dataset> dataset;
  hodcart::LoaderOptions options;
};

inline std::shared_ptr<hodcart::Dataset> table_in_blocks(const Folder& folder) {
  std::vector<std::filesystem::path> files;
  for (int file = 0; file < 20; ++file) {
    std::string text = "index\n";
    for (int row = 0; row < 5; ++row) text += std::to_string(5 * file + row) + '\n';
    files.push_back(folder.write(std::to_string(file) + ".csv", text));
  }
  return hodcart::table_files(files);
}

inline std::map<std::string, StoredRun> unchanged_runs(const Folder& folder,
                                                       const std::filesystem::path& shard) {
  using namespace hodcart;
  const auto in = [](Order order) {
    return LoaderOptions{.batch_size = 8, .order = order, .seed = 7};
  };
  const auto table = table_in_blocks(folder);
  const auto noisy = transform(table, numbered(1)->fields(), [](const Dict& from, Row& out) {
    out.tensor(0).copy_(from["index"].as<at::Tensor>());
    out.span<float>(1)[0] = out.random().uniform();
  });
  const auto length = [](std::int64_t index) { return 1 + index % 9; };
  const auto blend =
      mix({{with_lengths(noisy, length), 2}, {with_lengths(numbered(30), length), 1}},
          {.size = 70, .seed = 3, .changes = {{.from = 90, .weights = {1, 1}}}});
  const auto wrapped =
      make_dataset(70, blend->fields(), [blend](Row& row) { row.fill_from(*blend, row.index()); });
  Random random(1);
  const auto documents =
      token_files({write_megatron(folder, "m", random_documents(random, 60, 9))});
  std::filesystem::create_directories(folder / "photos/cat");
  for (char level = 0; level < 20; ++level) {
    (void)folder.write("photos/cat/" + std::to_string(level) + ".pgm",
                       std::string("P5 1 1 255\n") + level);
  }
  LoaderOptions budget = in(Order::shuffled);
  budget.max_tokens = 30;
  return {
      {"sequential", {noisy, in(Order::sequential)}},
      {"shuffled", {noisy, in(Order::shuffled)}},
      {"with replacement", {noisy, in(Order::with_replacement)}},
      {"block shuffled", {noisy, in(Order::block_shuffled)}},
      {"streamed", {noisy, in(Order::streamed)}},
      {"streamed split",
       {split(concat({noisy, noisy, noisy, noisy}), {0.5, 0.5})[1], in(Order::streamed)}},
      {"streamed without blocks", {numbered(600), in(Order::streamed)}},
      {"sampler", {noisy, {.seed = 7, .sampler = class_sampler(Indices(100), {.examples = 9})}}},
      {"budget of one row",
       {with_lengths(noisy, length), {.order = Order::shuffled, .max_tokens = 30}}},
      {"mix", {blend, in(Order::shuffled)}},
      {"mix with a budget", {blend, budget}},
      {"mix in a concat", {concat({blend, blend}), in(Order::shuffled)}},
      {"mix in a mix", {mix({{blend, 1}, {blend, 2}}), in(Order::sequential)}},
      {"mix behind fill_from", {wrapped, in(Order::sequential)}},
      {"packed", {packed(documents, {.length = 4}), in(Order::shuffled)}},
      {"shards",
       {tar_shards({shard, shard, shard}, {"cls"}, {.numbers = {"cls"}}),
        {.order = Order::shuffled}}},
      {"pictures",
       {std::make_shared<ImageFolder>(folder / "photos", ImageOptions{.size = 1}),
        in(Order::shuffled)}},
  };
}

/// Files that release 0.2 misread.
struct MisreadFiles {
  explicit MisreadFiles(const Folder& folder) {
    const std::string tokens = raw<std::uint16_t>({9, 1, 2, 9, 3, 9, 4, 5, 6, 9, 7, 8});
    llm_c = folder.write("llm.bin",
                         raw<std::int32_t>({20240520, 1, 12}) + std::string(1012, '\0') + tokens);
    lit_gpt = folder.write(
        "lit.bin", "LITPKDS" + raw<std::int64_t>({1}) + '\x08' + raw<std::int64_t>({12}) + tokens);
    spilled = folder.write(
        "spilled.csv",
        "n,kind,,,\n1,ham,,,\nn,kind,a,b,c\n2,ham,x,y,z\n3,spam,,,\n4,ham,,,\n5,ham,,,\n");
    nulls = folder.write("nulls.csv", "y\n1\n\"\"\n3\n4\n\"\"\n6\n");
    quotes = folder.write("quotes.tsv", "n\ttext\n0\ta\n1\t\"b\n2\tc\" d\n3\te\n4\tf\n5\tg\n");
  }

  std::filesystem::path llm_c;
  std::filesystem::path lit_gpt;
  std::filesystem::path spilled;
  std::filesystem::path nulls;
  std::filesystem::path quotes;
};

/// The tensors of each batch that follows a position, up to the end of `last_epoch`.
inline hodcart::List batches_after(const StoredRun& run, hodcart::Value position,
                                   std::int64_t last_epoch) {
  hodcart::List batches;
  for (std::int64_t epoch = 0; epoch <= last_epoch; ++epoch) {
    // A new loader for each epoch has only the position to go by.
    for (const hodcart::Batch& batch :
         hodcart::Loader(run.dataset, run.options).epoch(epoch, position)) {
      batches.push_back(batch[0].clone());
      if (batch.tensors().contains("noise")) batches.push_back(batch["noise"].clone());
      if (batch.tensors().contains("targets")) batches.push_back(batch["targets"].clone());
      position = batch.position();
    }
  }
  return batches;
}

}  // namespace testing
