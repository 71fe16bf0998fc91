#pragma once

#include <c10/core/ScalarType.h>

#include <hodcart/classes.hpp>
#include <string>
#include <vector>

namespace hodcart {

/// Whether a field has the same size in every example.
enum class Extent {
  fixed,
  /// Its sizes of -1 vary or, if it has none, the first does, up to that maximum. A batch is padded
  /// to its largest row, and has the first of those sizes as its lengths.
  padded,
  /// The first size varies, up to that maximum unless it is -1, and so may any other that is -1. A
  /// batch has a tensor for each row.
  ragged,
};

/// One tensor of an example.
struct Field {
  /// Compares all but the classes.
  bool operator==(const Field& other) const {
    return name == other.name && dtype == other.dtype && shape == other.shape &&
           extent == other.extent && padding == other.padding &&
           channels_last == other.channels_last;
  }

  std::string name{};
  at::ScalarType dtype = at::kFloat;
  /// Without the batch dimension.
  std::vector<std::int64_t> shape{};
  Extent extent = Extent::fixed;
  /// What follows the end of a padded row.
  double padding = 0;
  /// For a fixed field of shape [C, H, W]: store it as H, W, C.
  bool channels_last = false;
  /// For a field of labels. `concat` and `mix` refuse sources whose classes differ.
  Classes classes{};
};

}  // namespace hodcart
