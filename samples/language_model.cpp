// language_model --prose $(scripts/fetch-data prose) --code $(scripts/fetch-data code)

#include <torch/optim/adam.h>

#include <boost/algorithm/string/replace.hpp>
#include <fstream>

#include "support/run.hpp"
#include "support/training.hpp"
#include "support/transformer.hpp"

namespace {

namespace fs = std::filesystem;
using samples::Transformer;

struct Settings {
  std::string prose;
  std::string code;
  std::int64_t steps = 600;
  std::int64_t batch_size = 32;
  samples::RunOptions checkpoints{.folder = "language_model.run"};
};

/// Writes a folder's text files as bytes, with a zero after each, and after each saying in a file
/// of `fortune`.
void write_tokens(const fs::path& folder, const fs::path& to) {
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && !entry.is_symlink()) files.insert(entry.path());
  }
  std::ofstream out(to, std::ios::binary);
  for (const fs::path& file : files) {
    std::string text =
        (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
    if (text.find('\0') != std::string::npos) continue;
    boost::replace_all(text, "\n%\n", std::string_view("\0", 1));
    out << text << '\0';
  }
  if (!out.flush()) throw hodcart::Error("cannot write " + to.string());
}

struct Corpus {
  Corpus(std::string called, const fs::path& folder, const fs::path& run)
      : name(std::move(called)) {
    const fs::path file = run / (name + ".bin");
    write_tokens(folder, file);
    const auto documents = hodcart::token_files({file}, {.dtype = at::kByte, .separator = 0});
    const auto parts = hodcart::split(documents, {0.95, 0.05});
    all = hodcart::packed(documents, {.length = 4096});
    training = hodcart::packed(parts[0], {.length = Transformer::length});
    held_out = hodcart::packed(parts[1], {.length = Transformer::length});
  }

  /// The loss of the best model that sees only the byte before.
  [[nodiscard]] double bigram_entropy() const {
    constexpr std::int64_t bytes = Transformer::bytes;
    at::Tensor pairs = at::zeros({bytes * bytes}, at::kDouble);
    for (const hodcart::Batch& batch : hodcart::Loader(all, {.batch_size = 64}).epoch(0)) {
      const at::Tensor codes = batch["tokens"] * bytes + batch["targets"];
      pairs += codes.masked_select(batch["targets"].ge(0)).bincount({}, bytes * bytes);
    }
    pairs = pairs.view({bytes, bytes});
    return -(pairs.xlogy(pairs / pairs.sum(1, true).clamp_min(1)).sum() / pairs.sum())
                .item<double>();
  }

  double held_out_loss(Transformer& model) const {
    const at::NoGradGuard no_grad;
    double loss = 0;
    double targets = 0;
    for (const hodcart::Batch& batch : hodcart::Loader(held_out, {.batch_size = 128}).epoch(0)) {
      loss += model.summed_loss(batch).item<double>();
      targets += batch["targets"].ge(0).sum().item<double>();
    }
    return loss / targets;
  }

  std::string name;
  std::shared_ptr<hodcart::Dataset> all;
  std::shared_ptr<hodcart::Dataset> training;
  std::shared_ptr<hodcart::Dataset> held_out;
};

std::string generate(Transformer& model, const std::string& prompt) {
  const at::NoGradGuard no_grad;
  at::Tensor tokens = at::tensor(std::vector<std::int64_t>(prompt.begin(), prompt.end()));
  std::string text = prompt;
  while (text.size() < 200) {
    const at::Tensor row = tokens.slice(0, -Transformer::length).unsqueeze(0);
    const at::Tensor scores =
        model.forward(row, at::arange(row.size(1)), at::ones_like(row))[0][-1];
    tokens = at::cat({tokens, (scores / 0.7).softmax(0).multinomial(1)});
    const int byte = tokens[-1].item<int>();
    if (byte == 0) break;
    text += byte == '\n' || (byte >= ' ' && byte <= '~') ? static_cast<char>(byte) : ' ';
  }
  return text;
}

int train(const Settings& settings) {
  const fs::path path = settings.checkpoints.folder;
  fs::create_directories(path);
  const std::array corpora{Corpus("prose", settings.prose, path),
                           Corpus("code", settings.code, path)};
  const hodcart::Loader loader(
      hodcart::mix({{corpora[0].training, 0.6}, {corpora[1].training, 0.4}},
                   {.size = settings.steps * settings.batch_size, .seed = 1}),
      {.batch_size = settings.batch_size, .workers = 1});
  at::manual_seed(0);
  Transformer model;
  torch::optim::Adam optimizer(model.parameters(), 5e-3);
  samples::Run run(settings.checkpoints, model, optimizer);

  const hodcart::Epoch batches = loader.epoch(0, run.position());
  std::optional<samples::EpochProgress> progress(std::in_place, 0, batches.size());
  for (const hodcart::Batch& batch : batches) {
    optimizer.zero_grad();
    const at::Tensor loss = model.summed_loss(batch) / batch["targets"].ge(0).sum().clamp_min(1);
    loss.backward();
    optimizer.step();
    run.end_step(batch);
    progress->step(batch.size(), loss.item<double>());
  }
  progress.reset();
  run.finish();

  for (const char* prompt : {"The ", "def "})
    std::cout << '\n' << generate(model, prompt) << "\n\n";
  for (const Corpus& corpus : corpora) {
    std::cout << fmt::format("{}: held-out loss {:.3f}, bigram entropy {:.3f}\n", corpus.name,
                             corpus.held_out_loss(model), corpus.bigram_entropy());
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app(
      "Trains a transformer on a mix of two folders of text. Their tokens go beside the "
      "checkpoints.");
  app.option_defaults()->always_capture_default();
  app.add_option("--prose", settings.prose)->required()->check(CLI::ExistingDirectory);
  app.add_option("--code", settings.code)->required()->check(CLI::ExistingDirectory);
  app.add_option("--steps", settings.steps)->check(CLI::Range(1, 1 << 30));
  app.add_option("--batch-size", settings.batch_size)->check(CLI::Range(1, 1 << 16));
  settings.checkpoints.add_to(app);
  return samples::run(app, argc, argv, [&] { return train(settings); });
}
