#pragma once

// Values to and from PyTorch's, NumPy's and Torch7's files. Any thread may call these functions.
// They block, and throw Error with the file's path and the cause. Nothing in a file is ever
// executed.

#include <filesystem>
#include <hodcart/progress.hpp>
#include <hodcart/shared_containers.hpp>
#include <iosfwd>
#include <map>

namespace hodcart {

enum class Format {
  torch,         ///< `torch.save`'s zip file.
  torch_legacy,  ///< `torch.save` before PyTorch 1.6.
  torchscript,   ///< A list of tensors or a module's state, as `torch::save` writes them.
  t7,
  t7_ascii,
  safetensors,
  npy,  ///< One tensor, as `numpy.save` writes it.
  npz,  ///< Named tensors, as `numpy.savez` writes them.
};

struct LoadOptions {
  /// Maps the file privately instead of reading it. Tensor data is then not checked against its
  /// CRC.
  bool mmap = false;
  /// Where tensors go. By default, those that were saved from one accelerator go to the current
  /// one, and those from several each to its own. What the machine has no device for goes to the
  /// CPU.
  std::optional<c10::Device> device{};
  Progress progress{};
};

struct SaveOptions {
  /// By default `.t7`, `.safetensors`, `.npy` and `.npz` give their formats, and any other name
  /// gives `torch`.
  std::optional<Format> format{};
  /// For safetensors. It adds to the metadata that the value was loaded with.
  std::map<std::string, std::string> metadata{};
  Progress progress{};
  /// Saves a flat Dict of the tensors, by their dotted names, and leaves all else out.
  bool tensors_only = false;
};

/// The format is read from the content. A Hugging Face model's folder, or its index file, gives
/// one Dict of all its shards' tensors. A folder of `torch.distributed.checkpoint` gives whole
/// tensors, nested as they were saved.
[[nodiscard]] Value load(const std::filesystem::path& path, const LoadOptions& options = {});
/// Whatever happens, the path then holds either its old content or all of the new, on disk. It
/// throws if a tensor changes meanwhile. A List or Dict has no lock, and so must not change.
void save(const Value& value, const std::filesystem::path& path, const SaveOptions& options = {});

/// The bytes that `save` would write.
[[nodiscard]] std::string serialize(const Value& value, const SaveOptions& options = {});
/// The result never points into `bytes`.
[[nodiscard]] Value deserialize(std::string_view bytes, const LoadOptions& options = {});

/// The metadata of a Dict that was loaded from a safetensors file; empty for any other value.
[[nodiscard]] std::map<std::string, std::string> metadata(const Value& loaded);

/// A new tensor with the shape, dtype and device of `like`, from elements with no header.
[[nodiscard]] at::Tensor read_raw(std::istream& in, const at::Tensor& like);
/// Writes the elements in logical order, whatever the strides.
void write_raw(std::ostream& out, const at::Tensor& tensor);

}  // namespace hodcart
