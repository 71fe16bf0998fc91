#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace hodcart::detail::audio {

/// An opened audio file, with its channels averaged. Its bytes must outlive it.
class Clip {
 public:
  virtual ~Clip() = default;

  /// Appends the samples from `begin` up to `end`. Call it once. Throws Error for damage among
  /// them, and for a file that does not end where its header says.
  virtual void read(std::int64_t begin, std::int64_t end, std::vector<float>& samples) = 0;

  int rate = 0;
  std::int64_t length = 0;
};

/// Chooses a decoder by the content. Throws Error for a bad file, or one past `max_seconds`.
std::unique_ptr<Clip> open_clip(std::string_view bytes, double max_seconds);

/// The decoders. The first is for all that libsndfile reads.
std::unique_ptr<Clip> open_sound_file(std::string_view bytes, double max_seconds);
std::unique_ptr<Clip> open_mp3(std::string_view bytes);

[[noreturn]] void refuse_length(std::int64_t claimed, std::string_view found);

}  // namespace hodcart::detail::audio
