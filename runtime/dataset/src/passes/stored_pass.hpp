#pragma once

#include "runner.hpp"

namespace hodcart::detail {

/// Opens the pass's stored result, after computing the parts that nobody has computed yet.
PassResult run_stored_pass(const PassWork& work, const PassOptions& options, PassRunner& runner);

}  // namespace hodcart::detail
