#pragma once

// What the trainers have in common.

#include <fmt/format.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/optimizer.h>
#include <torch/optim/schedulers/lr_scheduler.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <hodcart/checkpoints.hpp>
#include <hodcart/loader.hpp>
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

/// Where and how often a trainer saves.
struct RunOptions {
  void add_to(CLI::App& app) {
    app.add_option("--checkpoint", folder, "The folder of the run's checkpoints")->take_last();
    app.add_option("--every", every, "Steps between checkpoints")->check(CLI::PositiveNumber);
    app.add_flag("--resume", resume, "Go on from the latest checkpoint, if there is one");
  }

  std::string folder;
  int every = 200;
  bool resume = false;
};

/// A training run that can be killed. It starts from its latest checkpoint.
class Run {
 public:
  Run(const RunOptions& options, torch::nn::Module& model, torch::optim::Optimizer& optimizer,
      torch::optim::LRScheduler* schedule = nullptr, hodcart::Shard shard = {})
      : model_(model),
        optimizer_(optimizer),
        schedule_(schedule),
        every_(options.every),
        checkpoints_(options.folder, {.keep = 2, .shard = shard}) {
    const std::optional<hodcart::Checkpoint> last = checkpoints_.latest();
    if (!last) return;
    if (!options.resume) {
      throw hodcart::Error(options.folder + " has a run already; give --resume, or another folder");
    }
    hodcart::load_state_dict(model, last->state["model"]);
    hodcart::load_state_dict(optimizer, last->state["optimizer"], model);
    if (schedule != nullptr) hodcart::load_state_dict(*schedule, last->state["schedule"]);
    if (!last->own.is_none()) hodcart::set_random_state(last->own);
    position_ = last->state["position"];
    step_ = last->step;
    saved_step_ = last->step;
  }

  [[nodiscard]] const hodcart::Value& position() const { return position_; }

  /// Call it once the optimiser has taken its step. Now and then it saves, in the background.
  void end_step(const hodcart::Batch& batch) {
    position_ = batch.position();
    if (++step_ % every_ == 0) save();
  }

  /// Saves the last step, and waits until it is on disk.
  void finish() {
    if (step_ != saved_step_) save();
    checkpoints_.wait();
  }

 private:
  void save() {
    hodcart::Dict state{{"model", hodcart::state_dict(model_)},
                        {"optimizer", hodcart::state_dict(optimizer_, model_)},
                        {"position", position_}};
    if (schedule_ != nullptr) state.set("schedule", hodcart::state_dict(*schedule_));
    checkpoints_.save(step_, state, /*own=*/hodcart::random_state());
    saved_step_ = step_;
  }

  const torch::nn::Module& model_;
  const torch::optim::Optimizer& optimizer_;
  const torch::optim::LRScheduler* schedule_;
  int every_;
  hodcart::Checkpoints checkpoints_;
  hodcart::Value position_;
  std::int64_t step_ = 0;
  std::int64_t saved_step_ = -1;
};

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

inline std::atomic<bool> was_interrupted = false;

/// Trains to the end of epoch `epochs`, saving in the background. After Ctrl-C it saves at once and
/// returns false.
template <class Model>
bool train(Model& model, torch::optim::Optimizer& optimizer, const hodcart::Loader& loader,
           int epochs, const RunOptions& options, torch::optim::LRScheduler* schedule = nullptr) {
  Run run(options, model, optimizer, schedule);
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { was_interrupted = true; });

  for (int epoch = 0; epoch < epochs && !was_interrupted; ++epoch) {
    const hodcart::Epoch batches = loader.epoch(epoch, run.position());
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
      run.end_step(batch);
      progress.step(batch.size(), loss);
      if (was_interrupted) break;
    }
  }
  run.finish();
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  if (was_interrupted) std::cout << "saved " << options.folder << "; go on with --resume\n";
  return !was_interrupted;
}

inline constexpr int interrupted_status = 130;

}  // namespace samples
