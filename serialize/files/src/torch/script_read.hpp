#pragma once

#include "zip.hpp"

namespace hodcart::detail {

/// The tensors of a TorchScript module, by the names that `state_dict()` gives them.
Contents script_contents(ZipReader& zip, const Value& module, const Value& constants);

/// What `torch::save(optimizer)` wrote, in Python's layout. Nothing for any other module.
std::optional<Dict> libtorch_optimizer_state(const Value& module);

}  // namespace hodcart::detail
