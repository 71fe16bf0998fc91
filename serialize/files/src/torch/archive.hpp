#pragma once

#include "zip.hpp"

namespace hodcart::detail {

inline constexpr std::string_view archive_folder = "archive/";

/// Adds what both kinds of archive have: the pickle, its storages, the version and the byte order.
void add_pickled(Saving& saving, ZipWriter& zip, const Value& value, Format format);

/// The tensors of a TorchScript module, by the names that `state_dict()` gives them.
Contents script_contents(ZipReader& zip, const Value& module, const Value& constants);

/// What `torch::save(optimizer)` wrote, in Python's layout. Nothing for any other module.
std::optional<Dict> libtorch_optimizer_state(const Value& module);

}  // namespace hodcart::detail
