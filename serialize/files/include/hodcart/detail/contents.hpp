#pragma once

// What the command needs of the files library beyond its public functions.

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

/// How much of the tensors' data a caller needs, and for how long.
enum class Reading {
  whole,     ///< As `load`.
  deferred,  ///< The same, but a sharded checkpoint's tensors are deferred.
  borrowed,  ///< The same, and tensors may lie in a file whose writers wait until they are gone.
  outline,   ///< Tensors have their shapes and sharing, but must not be read.
};

Contents load_contents(const std::filesystem::path& path, const LoadOptions& options,
                       Reading reading);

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

/// Gives views that are together the tensor, in logical order. Work on a whole tensor would take
/// several times its memory.
void for_each_piece(const at::Tensor& tensor, std::int64_t most_elements,
                    c10::function_ref<void(const at::Tensor&)> take);

/// Adds a dense tensor's bytes, as words of 64 bits, to a total on the same device.
void add_words(const at::Tensor& tensor, const at::Tensor& total);

}  // namespace hodcart::detail
