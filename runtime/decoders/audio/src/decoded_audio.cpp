#include <hodcart/detail/decoders.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/maps.hpp>
#include <hodcart/passes.hpp>

#include "mel.hpp"
#include "resample.hpp"

namespace hodcart {
namespace detail::audio {
namespace {

/// One dataset's way from files' bytes to rows. Any thread may use it.
class AudioReader {
 public:
  explicit AudioReader(AudioOptions chosen) : options(std::move(chosen)) {
    if (options.rate < 1000 || options.rate > 768'000) fail("rate is from 1,000 to 768,000");
    if (!(options.max_seconds > 0 && options.max_seconds <= 1e6))
      fail("max_seconds is above 0, and at most a million");
    if (options.seconds) {
      if (!(*options.seconds * options.rate >= 1 && *options.seconds <= 1e6))
        fail("seconds is from one sample's time to a million");
      window_ = std::llround(*options.seconds * options.rate);
    } else if (options.pad || options.window == AudioWindow::random) {
      fail("pad and a random window need `seconds`");
    }
    const SpecAugment& masks = options.masks;
    if (std::min({masks.frequency_masks, masks.max_bands, masks.time_masks, masks.max_frames}) <
            0 ||
        !(masks.max_share >= 0 && masks.max_share <= 1)) {
      fail("the numbers in `masks` are not negative, and max_share is at most 1");
    }
    if (options.mel) {
      mel_.emplace(*options.mel, options.rate);
    } else if (masks.frequency_masks > 0 || masks.time_masks > 0) {
      fail("`masks` need `mel`");
    }
  }

  [[nodiscard]] Field field() const {
    Field made{options.name, at::kFloat, shape_for(options.pad ? length_for(window_) : -1)};
    if (options.pad) return made;
    made.extent = Extent::padded;
    if (mel_) mel_->set_padding(made);
    return made;
  }

  /// In samples or frames, for a clip of that many samples.
  [[nodiscard]] std::int64_t length_for(std::int64_t samples) const {
    return mel_ ? mel_->frames_in(std::min(samples, window_)) : std::min(samples, window_);
  }

  void write(std::string_view bytes, Row& out) const {
    const std::unique_ptr<Clip> clip = open_clip(bytes, options.max_seconds);
    const std::int64_t total = length_at(*clip, options.rate);
    const std::int64_t count = std::min(total, window_);
    const std::int64_t first =
        options.window == AudioWindow::random ? out.random().integer(0, total - count + 1) : 0;
    const std::vector<float> samples = samples_at(*clip, options.rate, first, count);
    if (!options.pad) out.resize(0, shape_for(length_for(count)));
    const std::span<float> slot = out.uninitialized_span<float>(0);
    if (!mel_) return std::fill(std::ranges::copy(samples, slot.begin()).out, slot.end(), 0.0F);
    const at::Tensor spectrogram = out.tensor(0);
    mel_->write(samples, options.pad ? window_ : count, spectrogram);
    mask_spectrogram(options.masks, length_for(count), out.random(), spectrogram);
  }

  [[nodiscard]] std::string version() const {
    // The bindings stop compiling when an option is added, and so none is forgotten.
    const auto& [rate, mel, seconds, window, pad, masks, max_seconds, name] = options;
    const auto& [n_mels, n_fft, win_length, hop_length, f_min, f_max, power, center, slaney_norm,
                 mel_scale, log, floor, top_db, drop_last_frame] = mel.value_or(MelOptions());
    return Hasher()
        .add("audio", rate, mel.has_value(), seconds, window, pad, max_seconds, n_mels, n_fft,
             win_length, hop_length, f_min, f_max, power, center, slaney_norm, mel_scale, log,
             floor, top_db, drop_last_frame, masks.frequency_masks, masks.time_masks)
        .text();
  }

  const AudioOptions options;

 private:
  [[nodiscard]] std::vector<std::int64_t> shape_for(std::int64_t length) const {
    if (options.mel) return {options.mel->n_mels, length};
    return {length};
  }

  std::int64_t window_ = std::numeric_limits<std::int64_t>::max();
  std::optional<MelSpectrogram> mel_;
};

/// How many samples each file's header gives, at the wanted rate.
at::Tensor stored_lengths(const std::shared_ptr<const Dataset>& files,
                          const AudioOptions& options) {
  const auto measure = [&](const Example& in, Row& out) {
    std::int64_t& samples = out.span<std::int64_t>(0)[0];
    try {
      samples = length_at(*open_clip(in.text(options.name), options.max_seconds), options.rate);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
      samples = 1;  // It gets into a batch, and the loader reports it there.
    }
  };
  const MapOptions reading{
      .version = Hasher().add("audio lengths", options.rate, options.max_seconds).text(),
      .reads_on_demand = true};  // So a file that is missing fails inside `measure`.
  const auto lengths = with_fields(select_fields(files, {options.name}),
                                   {{options.name, at::kLong, {}}}, measure, reading);
  return column(cached(lengths), options.name);
}

class DecodedAudio final : public BuiltIn<DatasetWrapper> {
 public:
  DecodedAudio(std::shared_ptr<const Dataset> decoded, std::shared_ptr<const Dataset> files,
               std::shared_ptr<const AudioReader> reader)
      : BuiltIn(std::move(decoded), Role::select),
        files_(std::move(files)),
        reader_(std::move(reader)) {}

  void add_provenance(Provenance& provenance) const override { inner().add_provenance(provenance); }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] bool has_lengths() const override { return !changes_with_epoch(); }
  [[nodiscard]] bool may_outgrow_lengths() const override { return true; }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t /*epoch*/) const override {
    if (!is_measured_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!samples_.defined()) samples_ = stored_lengths(files_, reader_->options);
      is_measured_.store(true, std::memory_order_release);
    }
    check_index(index, samples_.numel());
    return reader_->length_for(samples_.const_data_ptr<std::int64_t>()[index]);
  }

 private:
  void write(Row& row) const override {
    RowAccess::pass_on(row, {inner(), row.index(), row.epoch()});
  }

  std::shared_ptr<const Dataset> files_;
  std::shared_ptr<const AudioReader> reader_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> is_measured_ = false;
  mutable at::Tensor samples_;
};

}  // namespace
}  // namespace detail::audio

std::shared_ptr<Dataset> decoded_audio(std::shared_ptr<const Dataset> dataset,
                                       const std::string& field, const AudioOptions& options) {
  using namespace detail;
  const auto reader = std::make_shared<const audio::AudioReader>(options);
  const Field bytes = field_to_decode(present(dataset), field);
  if (!holds_bytes(bytes)) fail("decoded_audio needs a file's bytes, not ", describe(bytes));
  const auto files = with_field_named(std::move(dataset), bytes.name, options.name);
  const auto decode = [reader, files](const Example& in, Row& out) {
    naming([&] { return files->name_of(in.index()); },
           [&] { reader->write(in.text(reader->options.name), out); });
  };
  auto decoded = with_fields(files, {reader->field()}, decode,
                             {.version = reader->version(), .is_constant = true});
  if (options.pad) return decoded;
  return std::make_shared<audio::DecodedAudio>(std::move(decoded), files, reader);
}

}  // namespace hodcart
