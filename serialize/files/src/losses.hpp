#pragma once

// What PyTorch's own formats keep and the others would drop.

#include <hodcart/shared_containers.hpp>

namespace hodcart::detail {

/// Throws Error, with the key, if `root` holds data that a format of named things would drop. With
/// `keeps_objects`, only the attributes of tensors and of dicts are lost.
void refuse_losses(const Value& root, std::string_view format, bool keeps_objects = false);

/// Throws Error, with the key, unless the tensor is plain elements that a reader would accept.
/// `reason` ends the message for one that is not dense.
void check_dense(std::string_view name, const at::Tensor& tensor, std::string_view reason);

/// By their dotted names, for a format that holds nothing else. Anything else is an Error.
std::vector<std::pair<std::string, at::Tensor>> dense_tensors(const Value& root,
                                                              std::string_view format);

/// What `SaveOptions::tensors_only` saves.
Value named_tensors(const Value& root);

}  // namespace hodcart::detail
