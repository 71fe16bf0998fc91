#pragma once

// What the command needs of the files room beyond its public functions.

#include <c10/util/FunctionRef.h>

#include <hodcart/detail/names.hpp>
#include <hodcart/files.hpp>

namespace hodcart::detail {

struct Contents {
  Value value;
  Format format;
  /// The methods and settings of a TorchScript module that has code. They are not in `value`.
  Named script{};
  /// The files that held the tensors, and their size in all.
  std::size_t files = 1;
  std::uint64_t file_bytes = 0;
};

/// As `load`. With `is_outline`, tensors have their shapes and sharing but must not be read.
Contents load_contents(const std::filesystem::path& path, const LoadOptions& options,
                       bool is_outline);

Format format_for_name(const std::filesystem::path& path);

/// The attributes in which a Dict keeps safetensors' metadata, and what a TorchScript module holds
/// beside its state.
inline constexpr std::string_view metadata_key = "__metadata__";
inline constexpr std::string_view script_attributes_key = "__torchscript__";

/// None if it has no such attribute.
Value attribute_of(const Value& dict, std::string_view name);
void set_attribute(const Dict& dict, std::string_view name, const Value& value);

using TakeChunk = c10::function_ref<void(std::string_view)>;

/// Gives a dense tensor's elements in logical order, a few MiB at a time, from any device.
void for_each_chunk(const at::Tensor& tensor, TakeChunk take);

}  // namespace hodcart::detail
