#include <ATen/Parallel.h>
#include <torch/optim/adam.h>
#include <torch/optim/schedulers/step_lr.h>

#include "support/fashion.hpp"
#include "support/run.hpp"
#include "support/training.hpp"

using samples::Fashion;

int main(int argc, char** argv) {
  std::string data;
  int epochs = 2;
  double dropout = 0.1;
  unsigned halve_every = 700;
  hodcart::LoaderOptions options{
      .batch_size = 128, .order = hodcart::Order::shuffled, .workers = 1};
  samples::RunOptions checkpoints{.folder = "fashion_mnist.run"};

  CLI::App app("Trains a 784-256-10 network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", data, "The four files of github.com/zalandoresearch/fashion-mnist")
      ->required();
  app.add_option("--epochs", epochs);
  app.add_option("--dropout", dropout)->check(CLI::Range(0.0, 1.0));
  app.add_option("--halve-every", halve_every, "Steps between halvings of the learning rate")
      ->check(CLI::PositiveNumber);
  app.add_option("--workers", options.workers);
  app.add_option("--seed", options.seed);
  checkpoints.add_to(app);

  return samples::run(app, argc, argv, [&] {
    at::set_num_threads(1);  // The network is too small for more.
    at::manual_seed(options.seed);
    const hodcart::Loader training(std::make_shared<Fashion>(data, Fashion::Part::training),
                                   options);
    const hodcart::Loader test(std::make_shared<Fashion>(data, Fashion::Part::test),
                               {.batch_size = 1000});
    samples::Perceptron model;
    model.dropout = dropout;
    torch::optim::Adam optimizer(model.parameters(), 1e-3);
    torch::optim::StepLR schedule(optimizer, halve_every, 0.5);

    if (!samples::train(model, optimizer, training, epochs, checkpoints, &schedule))
      return samples::interrupted_status;
    std::cout << training.stats()
              << fmt::format("test accuracy {:.1f}%\n", samples::percent_right(model, test));
    return 0;
  });
}
