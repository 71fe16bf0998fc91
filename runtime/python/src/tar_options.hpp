#pragma once

#include <hodcart/tar_shards.hpp>

#include "convert.hpp"

namespace hodcart {

HODCART_MEMBERS(TarShardOptions, index, progress, cache_bytes, dots_in_keys, numbers)

}  // namespace hodcart
