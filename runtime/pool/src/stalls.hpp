#pragma once

#include "seat.hpp"

namespace hodcart::detail {

/// `Signal::sleep`, for a wait that jobs may have to end. A job leaves its worker's seat meanwhile.
/// Any other thread that would wait for ever watches for a stall: a pool whose jobs all wait on
/// channels that nobody else serves. It then lends a worker to the queued jobs or, if that cannot
/// help, says so. It never ends a wait.
void sleep_in_wait(Signal& signal, Condition has_news, const Wait& wait,
                   const std::stop_token& stop = {});

}  // namespace hodcart::detail
