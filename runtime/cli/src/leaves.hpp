#pragma once

// The tensors in a value, their names and their sizes.

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "reading.hpp"

namespace hodcart::cli {

/// Names in a Torch7 file are Lua's, which count from 1.
inline int first_index(Format format) {
  return format == Format::t7 || format == Format::t7_ascii ? 1 : 0;
}

using detail::has_elements;

/// A storage counts as a tensor of one dimension.
inline at::Tensor tensor_in(const Value& value) {
  if (value.kind() == Value::Kind::tensor) return value.as<at::Tensor>();
  const auto [storage, dtype] = value.as<TypedStorage>();
  return detail::flat_view_of(storage, at::isQIntType(dtype) ? at::toUnderlying(dtype) : dtype);
}

inline detail::Named leaves_of(const Value& root) {
  detail::Named leaves;
  detail::for_each_leaf(root, {.enters_nested_tensors = true},
                        [&](const std::string& name, const Value& leaf, detail::Met met) {
                          if (met == detail::Met::empty && leaf.kind() == Value::Kind::object)
                            return;
                          leaves.emplace_back(name,
                                              met == detail::Met::repeated ? "(a cycle)" : leaf);
                        });
  return leaves;
}

/// The tensors and storages that have no name in a state_dict, by the way to them.
inline detail::Named unnamed_tensors(const Value& root, int first_index = 0) {
  detail::Named tensors;
  for (detail::Detail& found : detail::details_in(root, first_index)) {
    if (has_elements(found.value))
      tensors.emplace_back(std::move(found.name), std::move(found.value));
  }
  return tensors;
}

inline double dense_bytes(const at::Tensor& tensor) {
  return static_cast<double>(tensor.numel()) * static_cast<double>(tensor.element_size());
}

inline double dense_bytes(const detail::Named& leaves) {
  double bytes = 0;
  for (const auto& [name, leaf] : leaves) {
    if (has_elements(leaf) && !tensor_in(leaf).is_meta()) bytes += dense_bytes(tensor_in(leaf));
  }
  return bytes;
}

/// Expanded and sparse tensors can describe far more elements than their file holds.
inline void check_expansion(const std::string& path, const detail::Contents& contents,
                            double bytes) {
  if (bytes > 0x1p30 + 1000.0 * static_cast<double>(contents.file_bytes)) {
    detail::fail_unsupported(detail::printable(path), ": its tensors expand to ", size_text(bytes),
                             ", which is more than 1 GiB plus 1,000 times its size");
  }
}

}  // namespace hodcart::cli
