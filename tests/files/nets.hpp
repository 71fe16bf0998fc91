#pragma once

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>

#include <hodcart/params.hpp>

namespace testing {

struct Net : torch::nn::Module {
  Net() { norm->running_mean.normal_(); }
  torch::nn::Linear fc = register_module("fc", torch::nn::Linear(3, 2));
  torch::nn::BatchNorm1d norm = register_module("norm", torch::nn::BatchNorm1d(2));
};

/// Tensors under the given names. Those that require grad are parameters, and the rest buffers.
struct Bag : torch::nn::Module {
  explicit Bag(const std::vector<std::pair<std::string, at::Tensor>>& members) {
    for (const auto& [name, tensor] : members) {
      tensor.requires_grad() ? register_parameter(name, tensor) : register_buffer(name, tensor);
    }
  }
  at::Tensor operator[](const std::string& name) const {
    return hodcart::state_dict(*this)[name].as<at::Tensor>();
  }
};

inline bool has_same_state(const torch::nn::Module& a, const torch::nn::Module& b) {
  return hodcart::serialize(hodcart::state_dict(a)) == hodcart::serialize(hodcart::state_dict(b));
}

}  // namespace testing
