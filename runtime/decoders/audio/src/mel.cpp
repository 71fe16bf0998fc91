#include "mel.hpp"

#include <ATen/ops/zeros.h>

#include <hodcart/detail/text.hpp>
#include <numbers>

namespace hodcart {
namespace detail::audio {
namespace {

// Slaney's scale is linear up to 1,000 Hz, which is 15 mels, and logarithmic above.
const double slaney_step = std::log(6.4) / 27;

double to_mel(double hertz, MelScale scale) {
  if (scale == MelScale::htk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 15 / 1000 : 15 + std::log(hertz / 1000) / slaney_step;
}

double to_hertz(double mel, MelScale scale) {
  if (scale == MelScale::htk) return 700 * (std::pow(10, mel / 2595) - 1);
  return mel < 15 ? mel * 1000 / 15 : 1000 * std::exp((mel - 15) * slaney_step);
}

std::vector<Band> mel_bands(const MelOptions& options, int rate) {
  const int nyquist = rate / 2;
  const double highest = options.f_max.value_or(nyquist);
  if (!(options.f_min >= 0 && options.f_min < highest && highest <= rate / 2.0))
    fail("f_min and f_max lie in that order from 0 to half of the rate, ", nyquist);
  const double low = to_mel(options.f_min, options.mel_scale);
  const double step = (to_mel(highest, options.mel_scale) - low) / (options.n_mels + 1);
  const int last_bin = options.n_fft / 2;
  std::vector<Band> bands(options.n_mels);
  for (int i = 0; i < options.n_mels; ++i) {
    const double left = to_hertz(low + i * step, options.mel_scale);
    const double peak = to_hertz(low + (i + 1) * step, options.mel_scale);
    const double right = to_hertz(low + (i + 2) * step, options.mel_scale);
    for (int bin = 0; bin <= last_bin; ++bin) {
      const double hertz = static_cast<double>(nyquist) * bin / last_bin;
      const double weight =
          std::min((hertz - left) / (peak - left), (right - hertz) / (right - peak));
      if (!(weight > 0)) continue;
      if (bands[i].weights.empty()) bands[i].first_bin = bin;
      bands[i].weights.push_back(
          static_cast<float>(options.slaney_norm ? weight * 2 / (right - left) : weight));
    }
  }
  return bands;
}

BandAnalysis analysis_for(const MelOptions& options, int rate) {
  const int length = options.win_length.value_or(options.n_fft);
  const int hop = options.hop_length.value_or(length / 2);
  if (options.n_fft < 2 || options.n_fft > 16384) fail("n_fft is from 2 to 16,384");
  if (length < 2 || length > options.n_fft) fail("win_length is from 2 to n_fft");
  if (hop < 1) fail("hop_length is at least 1");
  if (options.n_mels < 1 || options.n_mels > 4096) fail("n_mels is from 1 to 4,096");
  if (options.power != 1 && options.power != 2) fail("power is 1 or 2");
  if (!(options.floor >= 1e-37 && options.floor < 1e37)) fail("floor is a positive float32");
  if (options.top_db && (!(*options.top_db > 0) || options.log == MelLog::none))
    fail("top_db is positive, and needs a logarithm");
  if (options.log == MelLog::whisper && rate != 16000)
    fail("Whisper's recipe needs a rate of 16000, not ", rate);
  std::vector<float> window(options.n_fft);
  for (int i = 0; i < length; ++i) {
    window[(options.n_fft - length) / 2 + i] =
        static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / length));
  }
  return {std::move(window), hop, options.power == 1, mel_bands(options, rate)};
}

}  // namespace

MelSpectrogram::MelSpectrogram(const MelOptions& options, int rate)
    : options_(options), analysis_(analysis_for(options, rate)) {}

// A clip that is shorter than a frame still gives one.
std::int64_t MelSpectrogram::frames_in(std::int64_t samples) const {
  const std::int64_t covered = samples + (options_.center ? options_.n_fft / 2 * 2 : 0);
  const std::int64_t frames = (covered - options_.n_fft) / static_cast<std::int64_t>(analysis_.hop);
  return std::max<std::int64_t>(frames + (options_.drop_last_frame ? 0 : 1), 1);
}

double MelSpectrogram::decade() const {
  if (options_.log == MelLog::natural) return std::numbers::ln10;
  return options_.log == MelLog::whisper ? 0.25 : 20.0 / options_.power;
}

std::optional<double> MelSpectrogram::range() const {
  if (!options_.top_db) return std::nullopt;
  return *options_.top_db * options_.power / 20 * decade();
}

void MelSpectrogram::take_logarithm(const at::Tensor& powers) const {
  if (options_.log == MelLog::none) return;
  powers.clamp_min_(options_.floor).log_().mul_(decade() / std::numbers::ln10);
  if (options_.log == MelLog::whisper) powers.add_(1);
  if (const auto below = range()) powers.clamp_min_(powers.max().item<double>() - *below);
}

void MelSpectrogram::set_padding(Field& field) const {
  const at::Tensor silence = at::zeros({1}, at::kFloat);
  take_logarithm(silence);
  field.padding = silence.item<double>();
  field.padding_range = range();
}

void MelSpectrogram::write(std::span<const float> samples, std::int64_t length,
                           const at::Tensor& out) const {
  const auto hop = static_cast<std::int64_t>(analysis_.hop);
  const std::int64_t edge = options_.center ? options_.n_fft / 2 : 0;
  const std::int64_t own = std::ssize(samples);
  const std::int64_t frames = out.size(1);
  // The frames that lie wholly in silence have no power.
  const bool ends_in_silence = length - own > edge;
  const std::int64_t sounding = ends_in_silence ? std::min(frames, (edge + own) / hop + 1) : frames;

  const std::int64_t needed = edge + (ends_in_silence ? own : length + edge);
  std::vector<float> padded(std::max((sounding - 1) * hop + options_.n_fft, needed));
  std::ranges::copy(samples, padded.begin() + edge);
  const auto sample = [&](std::int64_t i) { return i >= 0 && i < own ? samples[i] : 0.0F; };
  for (std::int64_t i = 1; i <= edge; ++i) {
    padded[edge - i] = sample(i);
    if (!ends_in_silence) padded[edge + length - 1 + i] = sample(length - 1 - i);
  }
  if (sounding < frames) out.slice(1, sounding).zero_();
  analysis_.run(padded, sounding, out.mutable_data_ptr<float>(), frames);
  take_logarithm(out);
}

void mask_spectrogram(const SpecAugment& masks, std::int64_t frames, Random& random,
                      const at::Tensor& spectrogram) {
  if (masks.frequency_masks == 0 && masks.time_masks == 0) return;
  const at::Tensor own = spectrogram.slice(1, 0, frames);
  double sum = 0;  // ATen's sum would depend on the number of its threads.
  for (std::int64_t band = 0; band < own.size(0); ++band) {
    const float* line = own.const_data_ptr<float>() + band * own.stride(0);
    sum = std::accumulate(line, line + own.size(1), sum);
  }
  const auto mask = [&](int dim, int count, std::int64_t most) {
    for (int i = 0; i < count; ++i) {
      const std::int64_t width = random.integer(0, std::min(most, own.size(dim)) + 1);
      own.narrow(dim, random.integer(0, own.size(dim) - width + 1), width)
          .fill_(sum / static_cast<double>(own.numel()));
    }
  };
  mask(0, masks.frequency_masks, masks.max_bands);
  const auto share = static_cast<std::int64_t>(masks.max_share * static_cast<double>(own.size(1)));
  mask(1, masks.time_masks, std::min<std::int64_t>(masks.max_frames, share));
}

}  // namespace detail::audio

MelOptions whisper_mel(int n_mels) {
  return {.n_mels = n_mels,
          .hop_length = 160,
          .slaney_norm = true,
          .mel_scale = MelScale::slaney,
          .log = MelLog::whisper,
          .top_db = 80,
          .drop_last_frame = true};
}

}  // namespace hodcart
