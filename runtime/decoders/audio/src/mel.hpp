#pragma once

#include <hodcart/audio.hpp>

#include "spectrum.hpp"

namespace hodcart::detail::audio {

/// Any thread may use it.
class MelSpectrogram {
 public:
  /// Throws Error for a bad option.
  MelSpectrogram(const MelOptions& options, int rate);

  [[nodiscard]] std::int64_t frames_in(std::int64_t samples) const;
  /// Gives a field the padding that silence after a clip would have.
  void set_padding(Field& field) const;
  /// Writes [n_mels, frames] for the samples, with silence after them up to `length`.
  void write(std::span<const float> samples, std::int64_t length, const at::Tensor& out) const;

 private:
  /// What a power of ten adds to a value.
  [[nodiscard]] double decade() const;
  /// How far below a clip's highest value `top_db` lets the others be.
  [[nodiscard]] std::optional<double> range() const;
  void take_logarithm(const at::Tensor& powers) const;

  MelOptions options_;
  BandAnalysis analysis_;
};

/// Masks a spectrogram's first `frames`, which are the clip's own.
void mask_spectrogram(const SpecAugment& masks, std::int64_t frames, Random& random,
                      const at::Tensor& spectrogram);

}  // namespace hodcart::detail::audio
