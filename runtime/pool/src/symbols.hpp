#pragma once

#include <dlfcn.h>

namespace hodcart::detail {

/// A function of the OpenMP or MKL that libtorch loaded, or null if it loaded none.
template <class Function>
Function* find_loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace hodcart::detail
