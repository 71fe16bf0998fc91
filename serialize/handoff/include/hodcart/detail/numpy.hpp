#pragma once

// NumPy's values, as pickles spell them.

#include <hodcart/value.hpp>
#include <optional>

namespace hodcart::detail {

struct NumpyDtype {
  at::ScalarType type;
  bool is_big_endian;
};

/// Nothing unless the value is a numpy.dtype that libtorch has too.
std::optional<NumpyDtype> numpy_dtype(const Value& dtype);

/// The bool, integer or real in a NumPy scalar. Any other value comes back as it is.
Value plain(const Value& value);

}  // namespace hodcart::detail
