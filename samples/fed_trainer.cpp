// Trains on the batches that samples/python/feeder.py sends, until that process leaves.

#include <torch/nn/functional/loss.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <hodcart/ipc.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  bool has_feeder_died = false;
  const hodcart::Inbox inbox(argc > 1 ? argv[1] : "fed_trainer",
                             {.on_leave = [&](const hodcart::Departure& feeder) {
                               has_feeder_died = feeder.cause != hodcart::Departure::Cause::closed;
                               inbox.close();
                             }});
  at::manual_seed(0);
  torch::nn::Sequential model(torch::nn::Linear(2, 64), torch::nn::ReLU(),
                              torch::nn::Linear(64, 3));
  torch::optim::Adam optimizer(model->parameters(), 2e-2);

  int steps = 0;
  double recent_accuracy = 0;
  while (const std::optional<hodcart::Value> batch = inbox.receive()) {
    const auto labels = (*batch)["label"].as<at::Tensor>();
    const at::Tensor scores = model->forward((*batch)["x"].as<at::Tensor>());
    optimizer.zero_grad();
    torch::nn::functional::cross_entropy(scores, labels).backward();
    optimizer.step();
    const auto accuracy = scores.argmax(1).eq(labels).to(at::kDouble).mean().item<double>();
    recent_accuracy += 0.05 * (accuracy - recent_accuracy);
    ++steps;
  }
  std::printf("%d steps, accuracy %.1f%%\n", steps, 100 * recent_accuracy);
  if (has_feeder_died) std::cerr << "the feeder did not finish\n";
  return has_feeder_died ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
