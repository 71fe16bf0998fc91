#pragma once

#include <c10/core/Storage.h>
#include <c10/util/FunctionRef.h>

#include "io/input.hpp"

namespace hodcart::detail {

/// Uninitialised CPU memory for a loaded tensor. A large one begins at a huge page, since faulting
/// in the small pages at its two ends would take a fifth of a load's time.
c10::Storage storage_to_read_into(std::size_t bytes);

/// Small enough that the CRC finds its bytes still in the cache.
inline constexpr std::size_t chunk_bytes = 512 << 10;

/// Reads the input's next `bytes`, and returns their CRC-32 if `wants_crc`, or else 0. Large runs
/// of a file are shared among as many threads as libtorch gives the caller. `report_done` is called
/// on the caller's thread, with the bytes that were read since its last call. `into` may be those
/// bytes' own place in the input's mapping.
std::uint32_t read_bulk(Input& input, char* into, std::uint64_t bytes, bool wants_crc,
                        c10::function_ref<void(std::uint64_t)> report_done);

}  // namespace hodcart::detail
