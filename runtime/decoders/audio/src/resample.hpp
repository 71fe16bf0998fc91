#pragma once

#include "clip.hpp"

namespace hodcart::detail::audio {

/// How many samples the clip has at that rate.
std::int64_t length_at(const Clip& clip, int rate);

/// `count` of those samples, from `first`. It decodes only them, and a margin for the filter.
std::vector<float> samples_at(Clip& clip, int rate, std::int64_t first, std::int64_t count);

}  // namespace hodcart::detail::audio
