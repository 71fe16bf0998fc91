// Workers share the weights and keep private gradients, as in Lua threads' training example.

#include <ATen/Parallel.h>
#include <torch/optim/adam.h>

#include "support/fashion.hpp"
#include "support/run.hpp"
#include "support/training.hpp"

namespace {

using samples::Fashion;
using samples::Perceptron;

Perceptron replica_of(const Perceptron& model) {
  Perceptron replica;
  for (const auto& parameter : model.named_parameters()) {
    replica.named_parameters()[parameter.key()].set_data(parameter->detach());
  }
  return replica;
}

/// Leaves the batch's gradient in `model`, and returns its loss.
double backward(hodcart::Pool& pool, const hodcart::WorkerLocal<Perceptron>& replicas,
                const Perceptron& model, const hodcart::Batch& batch) {
  const std::vector<at::Tensor> images = batch["image"].chunk(replicas.size());
  const std::vector<at::Tensor> labels = batch["label"].chunk(replicas.size());
  double loss = 0;
  for (int i = 0; i < std::ssize(images); ++i) {
    pool.worker(i).addjob(
        [replicas, x = images[i], y = labels[i], rows = batch.size()] {
          replicas->zero_grad();
          const at::Tensor share =
              at::cross_entropy_loss(replicas->forward(x), y, {}, at::Reduction::Sum) / rows;
          share.backward();
          return share.item<double>();
        },
        [&](double share) { loss += share; });
  }
  pool.synchronize();

  const std::vector<at::Tensor> parameters = model.parameters();
  for (int i = 0; i < std::ssize(images); ++i) {
    const std::vector<at::Tensor> theirs = replicas.at(i).parameters();
    for (std::size_t p = 0; p < parameters.size(); ++p) {
      at::Tensor& sum = parameters[p].mutable_grad();
      sum = i == 0 ? theirs[p].grad() : sum.add_(theirs[p].grad());
    }
  }
  return loss;
}

}  // namespace

int main(int argc, char** argv) {
  std::string data;
  int epochs = 2;
  int workers = 2;
  CLI::App app(
      "Trains on Fashion-MNIST with each batch split over workers that share the weights.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", data, "The folder with the four files")->required();
  app.add_option("--epochs", epochs);
  app.add_option("--workers", workers);

  return samples::run(app, argc, argv, [&] {
    at::set_num_threads(1);
    at::manual_seed(0);
    Perceptron model;
    torch::optim::Adam optimizer(model.parameters(), 1e-3);
    const auto pool = std::make_shared<hodcart::Pool>(workers);
    const auto replicas = pool->local([&](int /*worker*/) { return replica_of(model); });
    const hodcart::Loader training(
        std::make_shared<Fashion>(data, Fashion::Part::training),
        {.batch_size = 128, .order = hodcart::Order::shuffled, .pool = pool});

    for (int epoch = 0; epoch < epochs; ++epoch) {
      samples::EpochProgress progress(epoch, training.size());
      for (const hodcart::Batch& batch : training.epoch(epoch)) {
        progress.step(batch.size(), backward(*pool, replicas, model, batch));
        optimizer.step();  // In place, so every replica sees it.
      }
    }
    const hodcart::Loader test(std::make_shared<Fashion>(data, Fashion::Part::test),
                               {.batch_size = 1000, .pool = pool});
    std::cout << pool->stats()
              << fmt::format("test accuracy {:.1f}%\n", samples::percent_right(model, test));
    return 0;
  });
}
