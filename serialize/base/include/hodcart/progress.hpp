#pragma once

#include <cstdint>
#include <functional>

namespace hodcart {

/// Is told now and then how much is done. The total is an estimate, or 0 if there is none.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

}  // namespace hodcart
