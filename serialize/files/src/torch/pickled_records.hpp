#pragma once

// What `torch.save`'s zip files and TorchScript archives share: pickles with storages beside them.

#include "zip.hpp"

namespace hodcart::detail {

inline constexpr std::string_view archive_folder = "archive/";

/// The record `name`.pkl, with the storages in the folder `name`.
Value read_pickled(Loading& loading, ZipReader& zip, const std::string& name);

/// Adds the pickle, its storages, the version and the byte order.
void add_pickled(Saving& saving, ZipWriter& zip, const Value& value, Format format);

}  // namespace hodcart::detail
