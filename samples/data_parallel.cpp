// mpirun -n 2 data_parallel --data DIR

#include <ATen/Parallel.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/optim/sgd.h>

#include "support/fashion.hpp"
#include "support/ranks.hpp"
#include "support/training.hpp"

namespace {

using samples::Fashion;
using samples::sum_over_ranks;

struct Network : torch::nn::Module {
  explicit Network(bool has_batch_norm) {
    if (has_batch_norm) norm = register_module("norm", torch::nn::BatchNorm1d(256));
  }
  at::Tensor forward(const at::Tensor& images) {
    const at::Tensor features = hidden(images.flatten(1));
    return output(at::dropout((norm ? norm(features) : features).relu(), dropout, is_training()));
  }

  double dropout = 0;
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(Fashion::pixels, 256));
  torch::nn::Linear output = register_module("output", torch::nn::Linear(256, Fashion::classes));
  torch::nn::BatchNorm1d norm = nullptr;
};

struct Settings {
  std::string data;
  int epochs = 2;
  std::int64_t batch_size = 64;
  std::int64_t stop_after = -1;
  double dropout = 0.1;
  bool has_batch_norm = true;
  std::string report;
  samples::RunOptions checkpoints{.folder = "data_parallel.run"};
};

// The last batches are shorter, and differ by a row, so the mean is taken over all ranks' examples
// together.
double step(Network& model, torch::optim::SGD& optimizer, const hodcart::Batch& batch) {
  optimizer.zero_grad();
  const at::Tensor loss =
      at::cross_entropy_loss(model.forward(batch["image"]), batch["label"], {}, at::Reduction::Sum);
  loss.backward();
  const at::Tensor totals = at::tensor({loss.item<float>(), static_cast<float>(batch.size())});
  sum_over_ranks(totals);
  for (const at::Tensor& parameter : model.parameters()) {
    sum_over_ranks(parameter.grad());
    parameter.grad().div_(totals[1]);
  }
  optimizer.step();
  for (const at::Tensor& statistic : model.buffers()) {
    if (statistic.is_floating_point()) sum_over_ranks(statistic.mul_(batch.size() / totals[1]));
  }
  return (totals[0] / totals[1]).item<double>();
}

int train(const Settings& settings) {
  const hodcart::Shard shard = samples::checked_shard();
  at::set_num_threads(1);
  at::manual_seed(0);  // Every rank starts from the same weights.
  Network model(settings.has_batch_norm);
  torch::optim::SGD optimizer(model.parameters(), torch::optim::SGDOptions(0.02).momentum(0.9));
  model.dropout = settings.dropout;
  at::manual_seed(1 + shard.rank);  // Each drops other units.
  samples::Run run(settings.checkpoints, model, optimizer, /*schedule=*/nullptr, shard);

  const hodcart::Loader loader(std::make_shared<Fashion>(settings.data, Fashion::Part::training),
                               {.batch_size = settings.batch_size,
                                .order = hodcart::Order::shuffled,
                                .workers = 1,
                                .shard = shard});
  hodcart::List seen;
  std::int64_t steps = 0;
  for (int epoch = 0; epoch < settings.epochs && steps != settings.stop_after; ++epoch) {
    const hodcart::Epoch batches = loader.epoch(epoch, run.position());
    samples::EpochProgress progress(epoch, batches.size());
    for (const hodcart::Batch& batch : batches) {
      const double loss = step(model, optimizer, batch);
      run.end_step(batch);
      if (!settings.report.empty()) seen.push_back(batch.indices());
      if (shard.rank == 0) progress.step(batch.size() * shard.world_size, loss);
      if (++steps == settings.stop_after) break;
    }
  }
  run.finish();

  if (!settings.report.empty()) {
    hodcart::save(hodcart::Dict{{"model", hodcart::state_dict(model)}, {"seen", seen}},
                  fmt::format("{}{}.pt", settings.report, shard.rank));
  }
  if (shard.rank == 0) {
    const hodcart::Loader test(std::make_shared<Fashion>(settings.data, Fashion::Part::test),
                               {.batch_size = 1000});
    std::cout << fmt::format("test accuracy {:.1f}%\n", samples::percent_right(model, test));
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains on Fashion-MNIST with one process for each MPI rank.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "The folder with the four files")->required();
  app.add_option("--epochs", settings.epochs);
  app.add_option("--batch-size", settings.batch_size, "For each rank");
  app.add_option("--dropout", settings.dropout)->check(CLI::Range(0.0, 1.0));
  app.add_flag("!--no-batch-norm", settings.has_batch_norm,
               "Without it and dropout, any number of ranks learns alike");
  app.add_option("--stop-after", settings.stop_after, "Save and stop after this many steps");
  app.add_option("--report", settings.report,
                 "Each rank saves its weights and examples to this plus RANK.pt");
  settings.checkpoints.add_to(app);
  return samples::run_on_ranks(app, argc, argv, [&] { return train(settings); });
}
