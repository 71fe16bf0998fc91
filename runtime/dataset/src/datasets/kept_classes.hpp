#pragma once

#include <hodcart/dataset.hpp>

namespace hodcart::detail {

/// The fields of `changed`, with the classes of the fields of `source` that have their names.
std::vector<Field> with_classes_of(const std::shared_ptr<const Dataset>& source,
                                   const std::shared_ptr<const Dataset>& changed);

}  // namespace hodcart::detail
