#pragma once

// An image in a field of any dataset: a file's bytes, or pixels.

#include <hodcart/example.hpp>

#include "../decode/opened_image.hpp"

namespace hodcart::detail {

/// Throws Error unless the dataset has such a field, and it can hold images.
Field stored_image_field(const Dataset& dataset, const std::string& name);

std::unique_ptr<OpenedImage> open_image_in(const Example& example, const Field& field,
                                           std::int64_t max_pixels);
/// From a file's bytes, or whole numbers of [height, width].
Mask read_mask_in(const Example& example, const std::string& field, std::int64_t max_pixels);

}  // namespace hodcart::detail
