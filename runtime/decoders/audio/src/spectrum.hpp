#pragma once

// Each lane of a vector holds another frame, so the transform needs no shuffles, whatever its size.

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

namespace hodcart::detail::audio {

/// A weighted sum of neighbouring bins.
struct Band {
  std::size_t first_bin = 0;
  std::vector<float> weights;
};

/// A short-time Fourier transform, and bands over it. Any thread may use it.
struct BandAnalysis {
  /// A frame is as long as the window.
  BandAnalysis(std::vector<float> frame_window, int hop_length, bool takes_magnitude,
               std::vector<Band> wanted);

  /// Writes a line of `frames` for each band. The lines lie `stride` apart.
  void run(std::span<const float> samples, std::int64_t frames, float* out,
           std::size_t stride) const;

  std::vector<float> window;
  std::size_t hop;
  bool is_magnitude;
  std::vector<Band> bands;
  /// Of the complex transform. A frame of even length is packed into one of half that.
  std::size_t size;
  std::vector<std::size_t> radices;
  std::vector<std::complex<float>> roots;  // Of unity, for the frame's length.
};

}  // namespace hodcart::detail::audio
