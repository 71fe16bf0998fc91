#pragma once

// Each format's signature, reader and writer. `start` is a file's first 512 bytes, and a reader
// finds its input at the start.

#include "tensor_data.hpp"

namespace hodcart::detail {

/// `torch.save`'s zip files, and TorchScript archives.
bool is_archive(std::string_view start);
Contents read_archive(Loading& loading);
void write_archive(Output& out, const Value& value);
void write_script(Output& out, const Value& value);

bool is_legacy(std::string_view start);
Value read_legacy(Loading& loading);
void write_legacy(Output& out, const Value& value);

std::optional<Format> t7_encoding(std::string_view start);
Value read_t7(Loading& loading, Format format);
void write_t7(Output& out, const Value& value, Format format);

bool is_safetensors(std::string_view start);
Value read_safetensors(Loading& loading);
void write_safetensors(Output& out, const Value& value, const SaveOptions& options);

}  // namespace hodcart::detail
