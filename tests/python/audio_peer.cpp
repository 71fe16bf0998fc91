// The C++ side of the tests of audio.

#include <hodcart/audio.hpp>
#include <hodcart/file_dataset.hpp>
#include <hodcart/tables.hpp>

#include "requests.hpp"

using namespace hodcart;
using namespace testing;

namespace {

MelOptions mel_in(const Dict& request) {
  if (request.contains("whisper")) return whisper_mel(request["whisper"].as<int>());
  MelOptions mel;
  read_option(request, "n_mels", mel.n_mels);
  read_option(request, "n_fft", mel.n_fft);
  read_option(request, "win_length", mel.win_length);
  read_option(request, "hop_length", mel.hop_length);
  read_option(request, "f_min", mel.f_min);
  read_option(request, "f_max", mel.f_max);
  read_option(request, "power", mel.power);
  read_option(request, "center", mel.center);
  read_option(request, "top_db", mel.top_db);
  mel.slaney_norm = request.contains("norm");
  if (request.contains("mel_scale")) mel.mel_scale = MelScale::slaney;
  return mel;
}

AudioOptions options_in(const Dict& request) {
  AudioOptions options;
  read_option(request, "rate", options.rate);
  if (request.contains("mel")) options.mel = mel_in(request["mel"].as<Dict>());
  read_option(request, "seconds", options.seconds);
  if (request.contains("random")) options.window = AudioWindow::random;
  read_option(request, "pad", options.pad);
  read_option(request, "frequency_masks", options.masks.frequency_masks);
  read_option(request, "time_masks", options.masks.time_masks);
  read_option(request, "most_share", options.masks.most_share);
  read_option(request, "max_seconds", options.max_seconds);
  return options;
}

std::shared_ptr<Dataset> clips_in(const Dict& request) {
  if (request.contains("shards")) return tar_shards(option_in<Paths>(request, "shards"), {"wav"});
  if (request.contains("files")) return file_dataset(option_in<Paths>(request, "files"));
  std::shared_ptr<Dataset> table = table_files(option_in<Paths>(request, "table"));
  if (!request.contains("root")) return table;
  return with_files(table, "path", "bytes", request["root"].as<std::string>());
}

Dict answer(const Dict& request) {
  const auto audio = decoded_audio(
      clips_in(request), option_in<std::string>(request, "field", "bytes"), options_in(request));
  List skipped;
  LoaderOptions options{
      .batch_size = option_in(request, "batch_size", 1),
      .workers = option_in(request, "workers", 2),
      .on_error = OnError::skip,
      .max_skipped = 100'000,
      .on_skip = [&](const SkippedExample& example) { skipped.push_back(example.message); }};
  read_option(request, "max_tokens", options.max_tokens);
  const Loader loader(audio, options);
  List batches;
  List lengths;
  for (int epoch = 0; epoch < option_in(request, "epochs", 1); ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      if (batch.size() > 0) batches.push_back(batch["audio"].clone());
    }
  }
  for (std::int64_t i = 0; request.contains("lengths") && i < audio->size(); ++i)
    lengths.push_back(audio->length(i, 0));
  return {{"batches", batches}, {"lengths", lengths}, {"skipped", skipped}};
}

}  // namespace

int main(int /*argc*/, char** argv) { answer_all(argv, answer); }
