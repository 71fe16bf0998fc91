// scripts/speak-words clips && spoken_words --manifest clips/words.csv
//
// The manifest is a table with the columns "path", "word" and "speaker". The model is judged on
// speakers that it has not heard.

#include <fmt/format.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <hodcart/audio.hpp>
#include <hodcart/file_dataset.hpp>
#include <hodcart/tables.hpp>

#include "support/run.hpp"

namespace {

constexpr int bands = 40;
constexpr int width = 64;

struct Listener : torch::nn::Module {
  explicit Listener(std::int64_t words)
      : output(register_module("output", torch::nn::Linear(width, words))) {}

  at::Tensor forward(const hodcart::Batch& batch) {
    const at::Tensor features = second(first(batch["audio"]).relu()).relu();
    const at::Tensor is_padding =
        at::arange(features.size(2)) >= batch.lengths("audio").unsqueeze(1);
    return output(features.masked_fill(is_padding.unsqueeze(1), 0).amax(2));
  }

  using Conv = torch::nn::Conv1d;
  using Options = torch::nn::Conv1dOptions;
  Conv first = register_module("first", Conv(Options(bands, width, 5).padding(2)));
  Conv second = register_module("second", Conv(Options(width, width, 9).dilation(2).padding(8)));
  torch::nn::Linear output;
};

int train(const std::filesystem::path& manifest, int epochs) {
  const auto table = hodcart::table_files({manifest}, {.classes = {{"word", {}}}});
  const auto clips = hodcart::with_files(table, "path", "bytes", manifest.parent_path());
  const auto parts = hodcart::split_by(clips, "speaker", {0.75, 0.25});
  hodcart::AudioOptions options{.mel = hodcart::whisper_mel(bands)};
  const hodcart::Loader held_out(hodcart::decoded_audio(parts[1], "bytes", options),
                                 {.batch_size = 64});
  options.masks = {.frequency_masks = 1, .max_bands = 6, .time_masks = 1, .max_share = 0.1};
  const hodcart::Loader loader(
      hodcart::decoded_audio(parts[0], "bytes", options),
      {.batch_size = 32, .order = hodcart::Order::shuffled, .max_tokens = 1200});

  at::manual_seed(0);
  Listener model(std::ssize(table->classes("word")));
  torch::optim::Adam optimizer(model.parameters(), 2e-3);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const hodcart::Batch& batch : loader.epoch(epoch)) {
      optimizer.zero_grad();
      at::cross_entropy_loss(model.forward(batch), batch["word"]).backward();
      optimizer.step();
    }
  }
  double right = 0;
  for (const hodcart::Batch& batch : held_out.epoch(0))
    right += model.forward(batch).argmax(1).eq(batch["word"]).sum().item<double>();
  std::cout << fmt::format("{:.1f}% right, of {} clips by other speakers\n",
                           100 * right / static_cast<double>(parts[1]->size()), parts[1]->size());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::string manifest;
  int epochs = 20;
  CLI::App app("Learns to tell spoken words apart.");
  app.add_option("--manifest", manifest, "Its paths start from its own folder")->required();
  app.add_option("--epochs", epochs)->capture_default_str();
  return samples::run(app, argc, argv, [&] { return train(manifest, epochs); });
}
