#pragma once

// Which saved state belongs to which of an optimiser's parameters.

#include <hodcart/params.hpp>

namespace hodcart::detail {

using ParameterGroups = std::vector<std::vector<at::Tensor>>;

/// A tied weight comes once, where it is first listed.
ParameterGroups distinct_parameters(const torch::optim::Optimizer& optimizer);

struct MatchedParameter {
  at::Tensor tensor;
  std::string label;  // Its name or its id, for errors.
  Value state;        // An empty Dict if it has none.
};

struct MatchedGroup {
  Dict saved;
  std::vector<MatchedParameter> parameters;
};

/// In the order of the optimiser's groups. Throws Error unless everything has one partner. The
/// module may be null.
std::vector<MatchedGroup> match_groups(const torch::optim::Optimizer& optimizer, const Value& saved,
                                       const torch::nn::Module* module,
                                       std::string_view strip_prefix);

}  // namespace hodcart::detail
