#pragma once

// What the maps that decode one field have in common.

#include <hodcart/dataset.hpp>

namespace hodcart::detail {

/// The field of that name or, as Hugging Face keeps a file in a struct, its member "bytes". Throws
/// Error, which lists the fields, if there is neither.
Field field_to_decode(const Dataset& dataset, const std::string& name);

/// Whether each example has one run of bytes in it.
inline bool holds_bytes(const Field& field) {
  return field.dtype == at::kByte && field.shape.size() == 1 && !field.is_text_list;
}

/// The dataset with `field` renamed. Throws Error if another field has that name.
std::shared_ptr<const Dataset> with_field_named(std::shared_ptr<const Dataset> dataset,
                                                const std::string& field, const std::string& name);

}  // namespace hodcart::detail
