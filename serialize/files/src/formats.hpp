#pragma once

// Each format's signature, reader and writer. `start` is a file's first 512 bytes, and a reader
// finds its input at the start.

#include "saving.hpp"
#include "tensor_data.hpp"

namespace hodcart::detail {

class ZipReader;

/// In any format. The errors of these four lack the path.
Contents read_any(Input& input, const LoadOptions& options, Reading reading,
                  Scratch* scratch = nullptr);
Contents read_one_file(const std::filesystem::path& path, const LoadOptions& options,
                       Reading reading, Scratch* scratch = nullptr);
/// A folder that `torch.distributed.checkpoint` wrote.
Contents read_sharded_checkpoint(const std::filesystem::path& folder, const LoadOptions& options,
                                 Reading reading);
/// A file, or a folder of either kind.
Contents read_path(const std::filesystem::path& path, const LoadOptions& options, Reading reading);

/// `torch.save`'s zip files, and TorchScript archives.
Contents read_archive(Loading& loading, ZipReader& zip);
void write_archive(Saving& saving, const Value& value);

/// A module as `torch::save` writes it. A list of tensors is one whose parameters are numbered.
struct ScriptModule {
  std::string name{};
  Named parameters{};
  Named buffers{};
  std::vector<ScriptModule> modules{};
};
void write_script(Saving& saving, const ScriptModule& module);
void write_script(Saving& saving, const Value& list);

bool is_legacy(std::string_view start);
Value read_legacy(Loading& loading);
void write_legacy(Saving& saving, const Value& value);

/// `torch.save` in PyTorch's first releases.
bool is_tar(std::string_view start);
Value read_tar(Loading& loading);

std::optional<Format> t7_encoding(std::string_view start);
Value read_t7(Loading& loading, Format format);
void write_t7(Saving& saving, const Value& value, Format format);

bool is_safetensors(std::string_view start);
Value read_safetensors(Loading& loading);
void write_safetensors(Saving& saving, const Value& value, const SaveOptions& options);

Value read_npy(Loading& loading);
void write_npy(Saving& saving, const Value& value);

bool is_npz(const ZipReader& zip);
Value read_npz(Loading& loading, ZipReader& zip);
void write_npz(Saving& saving, const Value& value);

/// As `save`, for a module whose tensors are those of `state`.
void save_script(const ScriptModule& module, const Value& state, const std::filesystem::path& path,
                 const SaveOptions& options);

/// Python would give one of them and ignore the others.
[[noreturn]] void refuse_several_values(std::string_view where);
/// Throws Error unless all that is left is padding.
void refuse_more_values(Input& input);

}  // namespace hodcart::detail
