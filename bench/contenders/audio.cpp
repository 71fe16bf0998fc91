#include <hodcart/audio.hpp>
#include <hodcart/file_dataset.hpp>

#include "trial.hpp"

namespace bench {
namespace {

/// From listing the folder to the end of one epoch.
Measurements audio_epoch(const Request& request) {
  double clips = 0;
  double sum = 0;
  const double seconds = seconds_of([&] {
    const hodcart::Loader loader(
        hodcart::decoded_audio(hodcart::file_dataset({request.text("data")}), "bytes",
                               {.mel = hodcart::whisper_mel()}),
        {.batch_size = 8, .order = hodcart::Order::shuffled, .workers = 2});
    for (const hodcart::Batch& batch : loader.epoch(0)) {
      clips += static_cast<double>(batch.size());
      sum += batch["audio"].select(2, 500).select(1, 20).sum().item<double>();
    }
  });
  return {{"rate", clips / seconds}, {"mean_value", sum / clips}};
}

}  // namespace

Trials audio_trials() { return {{"audio_epoch", audio_epoch}}; }

}  // namespace bench
