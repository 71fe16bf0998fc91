#pragma once

#include "trial.hpp"

namespace bench {

/// Warms as much memory as the way holds at once, where that is more than the heap keeps.
inline void warm_for_copies(const Request& request) {
  const std::string& way = request.contender();
  if (way == "pointer" || way == "shared memory" || !request.words.contains("bytes")) return;
  const std::int64_t bytes = request.number("bytes");
  if (bytes >= 32 << 20) warm_free_memory(bytes * (way == "copy" ? 2 : 5));
}

}  // namespace bench
