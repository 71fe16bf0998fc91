#pragma once

#include <hodcart/params.hpp>

#include "folder/model_folder.hpp"

namespace hodcart::detail {

/// Loads a folder's shards into a module's tensors, with the data of one in memory at most.
ParamsReport load_shards(const Dict& wanted, const ModelFolder& folder,
                         const LoadParamsOptions& options);

}  // namespace hodcart::detail
