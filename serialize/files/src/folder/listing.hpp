#pragma once

#include "folder/index.hpp"

namespace hodcart::detail {

/// Which of a folder's files are its weights. Throws Error, without the folder's path, if there are
/// none or it could mean more than one set of them.
ModelIndex weights_in(const std::filesystem::path& folder);

/// Whether it is a folder with no such weights, but with the files of
/// `torch.distributed.checkpoint`.
bool is_sharded_checkpoint(const std::filesystem::path& path);

}  // namespace hodcart::detail
