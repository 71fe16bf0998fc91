#pragma once

// The state of a training run, in Python's layout. Nothing else may use a module, an optimiser or a
// scheduler during a call. Loading checks everything first: if it throws Error, nothing has
// changed.

#include <ATen/core/Generator.h>

#include <hodcart/files.hpp>

namespace torch::nn {
class Module;
}  // namespace torch::nn
namespace torch::optim {
class LRScheduler;
class Optimizer;
class ReduceLROnPlateauScheduler;
}  // namespace torch::optim

namespace hodcart {

struct LoadParamsOptions {
  /// If false, whatever matches is loaded and the rest is only reported.
  bool strict = true;
  /// Removed from the names that begin with it, such as "module.".
  std::string strip_prefix{};
  /// From a saved name, without that prefix, to the module's. An empty name leaves the entry out.
  std::function<std::string(std::string)> rename{};
};

/// The names that were not loaded.
struct ParamsReport {
  std::vector<std::string> missing{};
  std::vector<std::string> unexpected{};
  /// Of another shape, or with values that the module's tensor cannot hold.
  std::vector<std::string> misshapen{};
};

/// Parameters and buffers by their dotted names. The tensors share the module's memory.
[[nodiscard]] Dict state_dict(const torch::nn::Module& module);
/// Copies tensors in by name or, from a list, by position. One Error lists every mismatch.
ParamsReport load_state_dict(torch::nn::Module& module, const Value& state,
                             const LoadParamsOptions& options = {});

/// As TorchScript, it writes what `torch::load(module)` reads.
void save_params(const torch::nn::Module& module, const std::filesystem::path& path,
                 const SaveOptions& options = {});
/// Of a model's folder it holds one shard at a time. So a shard that fails to read after all the
/// checks have passed leaves the module partly loaded, and the Error then says so.
ParamsReport load_params(torch::nn::Module& module, const std::filesystem::path& path,
                         const LoadParamsOptions& options = {});

struct LoadOptimizerOptions {
  /// Removed from the parameters' names that begin with it, such as "module.".
  std::string strip_prefix{};
};

/// For SGD, Adam, AdamW, RMSprop and Adagrad. The tensors share the optimiser's memory, and a tied
/// weight counts once. With the module, each group has `param_names`.
[[nodiscard]] Dict state_dict(const torch::optim::Optimizer& optimizer);
[[nodiscard]] Dict state_dict(const torch::optim::Optimizer& optimizer,
                              const torch::nn::Module& module);
/// Replaces the optimiser's state and its groups' options with copies of these. State that has
/// names is matched by them, through the module; without the module, it is refused if two
/// parameters could be mistaken for each other. Other state is matched by position.
void load_state_dict(torch::optim::Optimizer& optimizer, const Value& state);
void load_state_dict(torch::optim::Optimizer& optimizer, const Value& state,
                     const torch::nn::Module& module, const LoadOptimizerOptions& options = {});

/// How far the schedule has come. The learning rate itself is in the optimiser's state.
[[nodiscard]] Dict state_dict(const torch::optim::LRScheduler& scheduler);
[[nodiscard]] Dict state_dict(const torch::optim::ReduceLROnPlateauScheduler& scheduler);
void load_state_dict(torch::optim::LRScheduler& scheduler, const Value& state);
void load_state_dict(torch::optim::ReduceLROnPlateauScheduler& scheduler, const Value& state);

/// A tensor of bytes, as Python's `get_rng_state()` gives. Any thread may call these two.
[[nodiscard]] Value state_dict(const at::Generator& generator);
void load_state_dict(const at::Generator& generator, const Value& state);

}  // namespace hodcart
