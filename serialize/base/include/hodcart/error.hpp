#pragma once

#include <stdexcept>

namespace hodcart {

/// The base of every error that hodcart itself throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace hodcart
