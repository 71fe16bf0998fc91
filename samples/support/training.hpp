#pragma once

// What the trainers have in common.

#include <fmt/format.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/optimizer.h>
#include <torch/optim/schedulers/lr_scheduler.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <hodcart/loader.hpp>
#include <hodcart/params.hpp>
#include <iostream>

namespace samples {

/// 784-256-10.
struct Perceptron : torch::nn::Module {
  at::Tensor forward(const at::Tensor& images) {
    return output(at::dropout(hidden(images.flatten(1)).relu(), dropout, is_training()));
  }

  double dropout = 0;
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(784, 256));
  torch::nn::Linear output = register_module("output", torch::nn::Linear(256, 10));
};

/// All that a run needs to go on. Its tensors are the live ones.
inline hodcart::Dict checkpoint_of(const torch::nn::Module& model,
                                   const torch::optim::Optimizer& optimizer,
                                   const hodcart::Value& position,
                                   const torch::optim::LRScheduler* schedule = nullptr) {
  hodcart::Dict run{{"model", hodcart::state_dict(model)},
                    {"optimizer", hodcart::state_dict(optimizer, model)},
                    {"random", hodcart::state_dict(at::globalContext().defaultGenerator(at::kCPU))},
                    {"position", position}};
  if (schedule != nullptr) run.set("schedule", hodcart::state_dict(*schedule));
  return run;
}

/// Returns the loader's position.
inline hodcart::Value restore(const std::filesystem::path& path, torch::nn::Module& model,
                              torch::optim::Optimizer& optimizer,
                              torch::optim::LRScheduler* schedule = nullptr) {
  const auto run = hodcart::load(path).as<hodcart::Dict>();
  hodcart::load_state_dict(model, run["model"]);
  hodcart::load_state_dict(optimizer, run["optimizer"], model);
  if (const auto random = run.get("random")) {
    hodcart::load_state_dict(at::globalContext().defaultGenerator(at::kCPU), *random);
  }
  if (schedule != nullptr && run.contains("schedule"))
    hodcart::load_state_dict(*schedule, run["schedule"]);
  return run["position"];
}

template <class Model>
double percent_right(Model& model, const hodcart::Loader& loader) {
  const at::NoGradGuard no_grad;
  model.eval();
  double right = 0;
  double seen = 0;
  for (const hodcart::Batch& batch : loader.epoch(0)) {
    const at::Tensor guesses = model.forward(batch["image"]).argmax(1);
    right += guesses.eq(batch["label"]).sum().item<double>();
    seen += static_cast<double>(batch.size());
  }
  return 100 * right / seen;
}

/// A bar on a terminal, and elsewhere a line for each quarter of the epoch.
class EpochProgress {
 public:
  EpochProgress(int epoch, std::int64_t steps) : epoch_(epoch), steps_(steps) {}
  EpochProgress(const EpochProgress&) = delete;
  EpochProgress& operator=(const EpochProgress&) = delete;
  ~EpochProgress() {
    if (is_terminal_ && done_ > 0) std::cout << '\n';
  }

  void step(std::int64_t examples, double loss) {
    examples_ += static_cast<double>(examples);
    if (examples > 0) loss_ += loss * static_cast<double>(examples);
    const std::int64_t parts = is_terminal_ ? 30 : 4;
    const std::int64_t before = done_ * parts / steps_;
    const std::int64_t filled = ++done_ * parts / steps_;
    if (filled == before && (done_ > 1 || !is_terminal_)) return;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - started_;
    const std::string bar =
        '[' + std::string(filled, '=') + std::string(parts - filled, ' ') + "] ";
    std::cout << fmt::format("{}epoch {} {}{}/{}  loss {:.3f}  {:.0f} examples a second{}",
                             is_terminal_ ? "\r" : "", epoch_ + 1, is_terminal_ ? bar : " ", done_,
                             steps_, loss_ / examples_, examples_ / time.count(),
                             is_terminal_ ? "\033[K" : "\n")
              << std::flush;
  }

 private:
  int epoch_;
  std::int64_t steps_;
  std::int64_t done_ = 0;
  double examples_ = 0;
  double loss_ = 0;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
};

/// Where and how often a trainer saves.
struct CheckpointOptions {
  void add_to(CLI::App& app) {
    app.add_option("--checkpoint", path, "Where to save the run")->take_last();
    app.add_option("--every", every, "Steps between checkpoints")->check(CLI::PositiveNumber);
    app.add_flag("--resume", resume, "Go on from the checkpoint");
  }

  std::string path;
  int every = 200;
  bool resume = false;
};

inline std::atomic<bool> was_interrupted = false;

/// Trains to the end of epoch `epochs`, saving in the background. After Ctrl-C it saves at once and
/// returns false.
template <class Model>
bool train(Model& model, torch::optim::Optimizer& optimizer, const hodcart::Loader& loader,
           int epochs, const CheckpointOptions& checkpoints,
           torch::optim::LRScheduler* schedule = nullptr) {
  hodcart::Value position;
  if (checkpoints.resume) position = restore(checkpoints.path, model, optimizer, schedule);

  // The job gets a copy, so training goes on while it writes. `get` throws if it has failed.
  hodcart::Pool saver(1);
  hodcart::Future<void> saving;
  const auto save = [&] {
    if (saving.valid()) saving.get();
    saving = saver.submit(hodcart::job(
        [](const hodcart::Dict& state, const std::string& to) { hodcart::save(state, to); },
        hodcart::copy(checkpoint_of(model, optimizer, position, schedule)), checkpoints.path));
  };
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { was_interrupted = true; });

  std::int64_t steps = 0;
  for (int epoch = 0; epoch < epochs && !was_interrupted; ++epoch) {
    const hodcart::Epoch batches = loader.epoch(epoch, position);
    EpochProgress progress(epoch, batches.size());
    for (const hodcart::Batch& batch : batches) {
      double loss = 0;
      if (batch.size() > 0) {
        optimizer.zero_grad();
        const at::Tensor error =
            at::cross_entropy_loss(model.forward(batch["image"]), batch["label"]);
        error.backward();
        optimizer.step();
        if (schedule != nullptr) schedule->step();
        loss = error.item<double>();
      }
      position = batch.position();
      progress.step(batch.size(), loss);
      if (was_interrupted) break;
      if (++steps % checkpoints.every == 0) save();
      if (saving.valid() && saving.ready()) saving.get();
    }
  }
  save();
  saving.get();
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  if (was_interrupted) std::cout << "saved " << checkpoints.path << "; go on with --resume\n";
  return !was_interrupted;
}

inline constexpr int interrupted_status = 130;

}  // namespace samples
