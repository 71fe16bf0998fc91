#pragma once

namespace hodcart::detail {

/// Whether every other thread of the process sleeps until one of them wakes it. False if that
/// cannot be learned.
bool are_other_threads_blocked();

}  // namespace hodcart::detail
