#include "resample.hpp"

#include <soxr.h>

#include <algorithm>
#include <hodcart/detail/text.hpp>
#include <numeric>

namespace hodcart::detail::audio {

std::int64_t length_at(const Clip& clip, int rate) {
  return std::max<std::int64_t>((clip.length * rate + clip.rate / 2) / clip.rate, 1);
}

std::vector<float> samples_at(Clip& clip, int rate, std::int64_t first, std::int64_t count) {
  constexpr std::int64_t usual_samples = 1 << 22;  // A header that lies reserves no more.
  std::vector<float> decoded;
  if (clip.rate == rate) {
    decoded.reserve(std::min(count, usual_samples));
    clip.read(first, first + count, decoded);
    return decoded;
  }
  // The window starts where a sample of each rate falls, so that it is a part of the whole result.
  const std::int64_t step_in = clip.rate / std::gcd(clip.rate, rate);
  const std::int64_t step_out = rate / std::gcd(clip.rate, rate);
  const std::int64_t margin = std::int64_t{512} * (rate / clip.rate + 1);
  const std::int64_t steps = std::max<std::int64_t>(first - margin, 0) / step_out;
  const std::int64_t end =
      std::min(((first + count + margin) / step_out + 1) * step_in, clip.length);
  decoded.reserve(std::min(end - steps * step_in, usual_samples));
  clip.read(steps * step_in, end, decoded);

  const std::int64_t skipped = first - steps * step_out;
  std::vector<float> resampled(skipped + count);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  const soxr_error_t error =
      soxr_oneshot(clip.rate, rate, 1, decoded.data(), decoded.size(), nullptr, resampled.data(),
                   resampled.size(), nullptr, nullptr, &quality, &one_thread);
  if (error != nullptr) fail_system("resampling failed: ", error);
  resampled.erase(resampled.begin(), resampled.begin() + skipped);
  return resampled;
}

}  // namespace hodcart::detail::audio
