#include <hodcart/audio.hpp>

#include "define.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(MelScale, htk, slaney)
BOOST_DESCRIBE_ENUM(MelLog, none, natural, decibels, whisper)
BOOST_DESCRIBE_ENUM(AudioWindow, first, random)
HODCART_MEMBERS(MelOptions, n_mels, n_fft, win_length, hop_length, f_min, f_max, power, center,
                slaney_norm, mel_scale, log, floor, top_db, drop_last_frame)
HODCART_MEMBERS(SpecAugment, frequency_masks, max_bands, time_masks, max_frames, max_share)
HODCART_MEMBERS(AudioOptions, rate, mel, seconds, window, pad, masks, max_seconds, name)

void python::define_audio(py::module_& module) {
  define(
      module, "whisper_mel(n_mels?)", "Whisper's recipe, for the option `mel`.",
      +[](std::optional<int> n_mels) { return n_mels ? whisper_mel(*n_mels) : whisper_mel(); });
  define(
      module, "decoded_audio(dataset, field)",
      R"(The same examples, in which a file's bytes have become "audio": a waveform or log-mels.)",
      &decoded_audio);
}

}  // namespace hodcart
