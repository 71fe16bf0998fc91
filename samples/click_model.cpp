// Predicts clicks from hashed categories, and judges itself on days that it has not seen.
//
// The logs are a table in any format, with the columns "day", "click", "user", "site", "ad" and a
// list of "words". The day may be a folder's name, as in logs/day=3/.

#include <fmt/format.h>
#include <torch/nn/functional/loss.h>
#include <torch/nn/module.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <CLI/CLI.hpp>
#include <hodcart/tables.hpp>

namespace {

constexpr std::int64_t buckets = 1 << 14;
constexpr std::int64_t width = 8;

struct ClickModel : torch::nn::Module {
  ClickModel() {
    torch::nn::init::normal_(ids->weight, 0, 0.01);
    torch::nn::init::normal_(words->weight, 0, 0.01);
  }

  at::Tensor forward(const hodcart::Batch& batch) {
    // Each column has buckets of its own.
    const at::Tensor of_ids = ids(batch["ids"] + at::arange(3) * buckets).flatten(1);
    const at::Tensor of_words = words(batch.values("words"), batch.offsets("words"));
    return output(hidden(at::cat({of_ids, of_words}, 1)).relu()).squeeze(1);
  }

  torch::nn::Embedding ids = register_module("ids", torch::nn::Embedding(3 * buckets, width));
  torch::nn::EmbeddingBag words = register_module(
      "words", torch::nn::EmbeddingBag(torch::nn::EmbeddingBagOptions(buckets, width)
                                           .mode(torch::kSum)
                                           .include_last_offset(true)));
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(4 * width, 32));
  torch::nn::Linear output = register_module("output", torch::nn::Linear(32, 1));
};

at::Tensor log_loss(const at::Tensor& logits, const at::Tensor& clicks) {
  return torch::nn::functional::binary_cross_entropy_with_logits(logits, clicks);
}

void train_and_judge(const std::string& logs, std::int64_t held_out_days, int epochs) {
  const auto table = hodcart::table_files({logs}, {.columns = {"day", "click", "words"},
                                                   .stack = {{"ids", {"user", "site", "ad"}}},
                                                   .dtypes = {{"click", at::kFloat}},
                                                   .nulls = {{"ids", ""}, {"words", ""}},
                                                   .hash = {{"ids", buckets}, {"words", buckets}},
                                                   .ragged = {"words"}});
  const auto last_day = hodcart::column(table, "day").max().item<std::int64_t>();
  const auto is_past = [&](const hodcart::Example& in) {
    return in.integer("day") <= last_day - held_out_days;
  };
  const auto past = hodcart::filter(table, is_past);
  const auto future = hodcart::filter(table, std::not_fn(is_past));
  if (past->size() == 0 || future->size() == 0) throw hodcart::Error("the logs have too few days");

  at::manual_seed(0);
  ClickModel model;
  torch::optim::Adam optimizer(model.parameters(), 3e-3);
  const hodcart::Loader training(past, {.batch_size = 512, .order = hodcart::Order::streamed});
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const hodcart::Batch& batch : training.epoch(epoch)) {
      optimizer.zero_grad();
      log_loss(model.forward(batch), batch["click"]).backward();
      optimizer.step();
    }
  }

  const at::NoGradGuard no_grad;
  const at::Tensor base_rate = hodcart::column(past, "click").mean();
  double of_model = 0;
  double of_base_rate = 0;
  for (const hodcart::Batch& batch : hodcart::Loader(future, {.batch_size = 4096}).epoch(0)) {
    const double share = static_cast<double>(batch.size()) / static_cast<double>(future->size());
    of_model += share * log_loss(model.forward(batch), batch["click"]).item<double>();
    of_base_rate +=
        share * log_loss(base_rate.logit().expand({batch.size()}), batch["click"]).item<double>();
  }
  fmt::print("log loss on {} held-out rows: {:.4f}, and {:.4f} for the base rate\n", future->size(),
             of_model, of_base_rate);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Trains a small click model on hashed categories");
  std::string logs;
  std::int64_t held_out_days = 1;
  int epochs = 1;
  app.add_option("logs", logs, "A table, a folder or a pattern")->required();
  app.add_option("--held-out-days", held_out_days, "How many of the last days to judge by")
      ->check(CLI::PositiveNumber);
  app.add_option("--epochs", epochs)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  train_and_judge(logs, held_out_days, epochs);
} catch (const std::exception& error) {
  fmt::print(stderr, "click_model: {}\n", error.what());
  return 1;
}
