// mpirun -n 2 fine_tune --model distilgpt2/ --data 'stories/*.jsonl.gz' --output tuned/

#include <torch/optim/adamw.h>

#include <hodcart/tables.hpp>
#include <hodcart/tokenizer.hpp>

#include "support/gpt2.hpp"
#include "support/ranks.hpp"
#include "support/training.hpp"

namespace {

namespace fs = std::filesystem;
using samples::Gpt2;

struct Settings {
  std::string model;
  std::vector<fs::path> data;
  std::string column = "text";
  bool has_chats = false;
  std::string key = "id";
  std::string output = "fine_tune.model";
  std::string prompt = "Once upon a time";
  std::int64_t length = 256;
  std::int64_t batch_size = 4;
  int epochs = 1;
  double rate = 5e-5;
  std::string report;
  samples::RunOptions checkpoints{.folder = "fine_tune.run", .every = 50};
};

/// GPT-2 has no tokens for chats, so the turns are plain text, and its one special token ends one.
hodcart::ChatFormat plain_chats() {
  return {.roles = {{"system", {"", "\n\n"}},
                    {"user", {"User: ", "\n\n"}},
                    {"assistant", {"Assistant: ", "<|endoftext|>"}}}};
}

/// The packed rows to train on, and those that are held out.
std::vector<std::shared_ptr<hodcart::Dataset>> packed_rows(const Settings& settings,
                                                           const hodcart::Tokenizer& tokenizer) {
  const std::string& column = settings.column;
  std::shared_ptr<hodcart::Dataset> table =
      hodcart::table_files(settings.data, {.columns = {settings.key, column}});
  if (!settings.has_chats) {
    table = hodcart::filter(table, [&](const hodcart::Example& document) {
      return document.text(column).size() >= 20;
    });
  }
  const auto documents = settings.has_chats
                             ? hodcart::tokenized_chats(table, column, tokenizer, plain_chats())
                             : hodcart::tokenized(table, column, tokenizer);
  auto parts = hodcart::split_by(documents, settings.key, {0.9, 0.1});
  for (auto& part : parts) {
    part = hodcart::packed(
        part, {.length = settings.length,
               .packing = hodcart::Packing::whole,
               .too_long = settings.has_chats ? hodcart::TooLong::drop : hodcart::TooLong::cut});
  }
  return parts;
}

/// The sum of a batch's losses, and their count.
std::pair<at::Tensor, float> losses(const Gpt2& model, const hodcart::Batch& batch) {
  const at::Tensor has_target = batch["targets"].ge(0);
  const at::Tensor states = model.states(batch["tokens"], batch["positions"], batch["segments"]);
  const at::Tensor targets = batch["targets"].index({has_target});
  return {at::cross_entropy_loss(model.logits(states.index({has_target})), targets, {},
                                 at::Reduction::Sum),
          static_cast<float>(targets.numel())};
}

double held_out_loss(const Gpt2& model, const hodcart::Loader& loader) {
  const at::NoGradGuard no_grad;
  double sum = 0;
  double count = 0;
  for (const hodcart::Batch& batch : loader.epoch(0)) {
    const auto [loss, targets] = losses(model, batch);
    sum += loss.item<double>();
    count += targets;
  }
  return sum / count;
}

double step(Gpt2& model, torch::optim::Optimizer& optimizer, const hodcart::Batch& batch) {
  optimizer.zero_grad();
  const auto [loss, targets] = losses(model, batch);
  loss.backward();
  const at::Tensor totals = at::tensor({loss.item<float>(), targets});
  samples::sum_over_ranks(totals);
  const at::Tensor count = totals[1].clamp_min(1);
  for (const at::Tensor& parameter : model.parameters()) {
    samples::sum_over_ranks(parameter.grad());
    parameter.grad().div_(count);
  }
  optimizer.step();
  return (totals[0] / count).item<double>();
}

at::Tensor states_of(const Gpt2& model, const std::vector<std::int32_t>& ids) {
  const at::NoGradGuard no_grad;
  const at::Tensor row = at::tensor(ids).to(at::kLong).unsqueeze(0);
  return model.states(row, at::arange(row.size(1)), at::ones_like(row))[0];
}

std::string generate(const Gpt2& model, const hodcart::Tokenizer& tokenizer,
                     std::vector<std::int32_t> ids) {
  const std::int64_t most = std::min<std::int64_t>(std::ssize(ids) + 40, model.longest());
  while (std::ssize(ids) < most && ids.back() != tokenizer.end_token()) {
    const at::Tensor logits = model.logits(states_of(model, ids)[-1]).slice(0, 0, tokenizer.size());
    ids.push_back((logits / 0.7).softmax(0).multinomial(1).item<int>());
  }
  return tokenizer.decode(ids);
}

void save_folder(const Gpt2& model, const fs::path& from, const fs::path& to) {
  fs::create_directories(to);
  hodcart::save_params(model, to / "model.safetensors", {.metadata = {{"format", "pt"}}});
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json"}) {
    if (fs::exists(from / name) && !fs::equivalent(from, to))
      fs::copy_file(from / name, to / name, fs::copy_options::overwrite_existing);
  }
}

int train(const Settings& settings) {
  const hodcart::Shard shard = samples::checked_shard();
  const hodcart::Tokenizer tokenizer(settings.model);
  const auto rows = packed_rows(settings, tokenizer);
  if (rows[0]->size() == 0 || rows[1]->size() == 0)
    throw hodcart::Error("there are too few keys to train on some and hold others out");
  const hodcart::Loader loader(rows[0], {.batch_size = settings.batch_size,
                                         .order = hodcart::Order::shuffled,
                                         .workers = 1,
                                         .shard = shard});
  const hodcart::Loader held_out(rows[1], {.batch_size = settings.batch_size, .shard = {}});
  std::vector<std::int32_t> prompt = tokenizer.encode(settings.prompt);
  if (settings.has_chats)
    prompt = hodcart::chat_prompt({{"user", settings.prompt}}, tokenizer, plain_chats());

  Gpt2 model(settings.model);
  if (std::max(settings.length, std::ssize(prompt)) > model.longest() || prompt.empty())
    throw hodcart::Error(fmt::format("a row and a prompt have 1 to {} tokens", model.longest()));
  if (shard.rank == 0) {
    std::cout << fmt::format("{} rows; held-out loss before {:.4f}\n", rows[0]->size(),
                             held_out_loss(model, held_out));
    if (!settings.report.empty())
      hodcart::save(model.logits(states_of(model, prompt)).detach(), settings.report + "logits.pt");
  }
  torch::optim::AdamW optimizer(model.parameters(), settings.rate);
  samples::Run run(settings.checkpoints, model, optimizer, /*schedule=*/nullptr, shard);
  std::ofstream seen;
  if (!settings.report.empty()) seen.open(fmt::format("{}{}.txt", settings.report, shard.rank));
  for (int epoch = 0; epoch < settings.epochs; ++epoch) {
    const hodcart::Epoch batches = loader.epoch(epoch, run.position());
    samples::EpochProgress progress(epoch, batches.size());
    for (const hodcart::Batch& batch : batches) {
      for (const std::int64_t row : batch.indices()) seen << row << ' ';
      seen << '\n' << std::flush;
      const double loss = step(model, optimizer, batch);
      run.end_step(batch);
      if (shard.rank == 0) progress.step(batch.size() * shard.world_size, loss);
    }
  }
  run.finish();
  if (shard.rank != 0) return 0;

  save_folder(model, settings.model, settings.output);
  at::manual_seed(0);
  std::cout << fmt::format("held-out loss after {:.4f}\n\n{}\n", held_out_loss(model, held_out),
                           generate(model, tokenizer, prompt));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Fine-tunes a GPT-2 on text or chats, with one process for each MPI rank.");
  app.option_defaults()->always_capture_default();
  app.add_option("--model", settings.model, "Its folder")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--data", settings.data, "Tables, such as compressed JSON Lines")->required();
  app.add_option("--column", settings.column, "With the text, or the messages");
  app.add_flag("--chats", settings.has_chats, "The column holds lists of messages");
  app.add_option("--key", settings.key, "Rows that agree in this column are held out together");
  app.add_option("--output", settings.output, "A folder that transformers loads");
  app.add_option("--prompt", settings.prompt);
  app.add_option("--length", settings.length, "Tokens in a row");
  app.add_option("--batch-size", settings.batch_size, "For each rank");
  app.add_option("--epochs", settings.epochs);
  app.add_option("--rate", settings.rate);
  app.add_option("--report", settings.report,
                 "The prompt's first logits go to this plus logits.pt, and rows to RANK.txt");
  settings.checkpoints.add_to(app);
  return samples::run_on_ranks(app, argc, argv, [&] { return train(settings); });
}
