#pragma once

// WAV, FLAC, Ogg Vorbis, Opus and MP3 as waveforms or log-mel spectrograms.

#include <hodcart/dataset.hpp>

namespace hodcart {

enum class MelScale { htk, slaney };

/// What becomes of each band's power p, once it has been raised to `floor`.
enum class MelLog {
  none,
  natural,   ///< ln p
  decibels,  ///< 10 log10 p
  whisper,   ///< (log10 p + 4) / 4
};

/// The names and defaults are those of torchaudio's MelSpectrogram, and then of its AmplitudeToDB.
/// The window is a periodic Hann window.
struct MelOptions {
  int n_mels = 128;
  int n_fft = 400;
  /// By default `n_fft`, and half of the window.
  std::optional<int> win_length{};
  std::optional<int> hop_length{};
  double f_min = 0;
  /// By default half of the rate.
  std::optional<double> f_max{};
  /// 2 for power, or 1 for magnitude, of which a decibel is 20 log10.
  int power = 2;
  /// Whether the frames are centred on their times, with the clip reflected at its ends.
  bool center = true;
  /// Whether each filter has the same area, and not the same height.
  bool slaney_norm = false;
  MelScale mel_scale = MelScale::htk;
  MelLog log = MelLog::decibels;
  double floor = 1e-10;
  /// Values that are more decibels than this below the clip's highest are raised to that.
  std::optional<double> top_db{};
  bool drop_last_frame = false;
};

/// Whisper's recipe, which needs a rate of 16,000. Its large-v3 has 128 bands.
[[nodiscard]] MelOptions whisper_mel(int n_mels = 80);

enum class AudioWindow {
  first,
  random,  ///< Another in each epoch.
};

/// Each mask has a random width, from 0 up to its limit, and takes the spectrogram's mean.
struct SpecAugment {
  int frequency_masks = 0;
  int max_bands = 27;
  int time_masks = 0;
  int max_frames = 100;
  /// A mask of times also covers at most this share of the clip.
  double max_share = 1;
};

struct AudioOptions {
  /// Samples a second. A clip of another rate is resampled.
  int rate = 16000;
  /// With it, the field is [n_mels, frames], and else [samples].
  std::optional<MelOptions> mel{};
  /// Of a longer clip, only a window of this length is decoded.
  std::optional<double> seconds{};
  AudioWindow window = AudioWindow::first;
  /// Whether silence follows a shorter clip up to `seconds`, so that the field's shape is fixed.
  bool pad = false;
  SpecAugment masks{};
  /// A longer clip is refused from its header.
  double max_seconds = 1800;
  /// The field's name.
  std::string name = "audio";
};

/// The same examples, in which `field`, of a file's bytes, has become padded float32 audio.
/// Channels are averaged. An empty, cut or unknown file is a bad example. Throws Error for a bad
/// option.
///
/// It has lengths, in samples or frames. They come from a stored pass over the files' headers,
/// which runs when one is first asked for.
[[nodiscard]] std::shared_ptr<Dataset> decoded_audio(std::shared_ptr<const Dataset> dataset,
                                                     const std::string& field,
                                                     const AudioOptions& options = {});

}  // namespace hodcart
