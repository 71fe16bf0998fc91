#pragma once

#include <c10/core/ScalarType.h>

#include <hodcart/classes.hpp>
#include <optional>
#include <string>
#include <vector>

namespace hodcart {

/// Whether a field has the same size in every example.
enum class Extent {
  fixed,
  /// A batch is one tensor, in which each example is padded to the largest. A dimension of -1
  /// varies. If there is none, the first dimension varies, up to its size. A batch's lengths are
  /// those of the first dimension that varies.
  padded,
  /// A batch has its examples end to end in one buffer, with their offsets. The first dimension
  /// varies, up to its size unless that is -1. Any other dimension of -1 varies too.
  ragged,
};

/// One tensor of an example.
struct Field {
  /// Compares all but `classes` and `is_binary`.
  bool operator==(const Field& other) const {
    return name == other.name && dtype == other.dtype && shape == other.shape &&
           extent == other.extent && padding == other.padding &&
           channels_last == other.channels_last && is_text_list == other.is_text_list &&
           padding_range == other.padding_range;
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
  /// For a ragged uint8 field: each row is several texts, which `Row::set_texts` writes.
  bool is_text_list = false;
  /// For a padded float32 field: a row's padding is raised to its highest value less this, as the
  /// silence of a spectrogram with a limited range is.
  std::optional<double> padding_range{};
  /// For a ragged uint8 field: its bytes need not be text, so Python gets `bytes` and not `str`.
  bool is_binary = false;
};

/// A field that holds one text for each example.
[[nodiscard]] inline Field text_field(std::string name) {
  return {std::move(name), at::kByte, {-1}, Extent::ragged};
}

/// The same for any other bytes, such as a file's. It is read and written as text is.
[[nodiscard]] inline Field bytes_field(std::string name) {
  Field field = text_field(std::move(name));
  field.is_binary = true;
  return field;
}

/// A field that holds any number of texts for each example.
[[nodiscard]] inline Field text_list_field(std::string name) {
  Field field = text_field(std::move(name));
  field.is_text_list = true;
  return field;
}

}  // namespace hodcart
