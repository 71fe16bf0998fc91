#pragma once

// What PyTorch's own formats keep and the others would drop.

#include <hodcart/shared_containers.hpp>

namespace hodcart::detail {

/// Throws Error, with the key, if `root` holds data that a format of named things would drop. With
/// `keeps_objects`, only the attributes of tensors and of dicts are lost.
void refuse_losses(const Value& root, std::string_view format, bool keeps_objects = false);

/// What `SaveOptions::tensors_only` saves.
Value named_tensors(const Value& root);

}  // namespace hodcart::detail
