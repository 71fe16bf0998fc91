#pragma once

// What fingerprints are made of. Stored positions have them, so they can never change.

#include <c10/util/FunctionRef.h>

#include <hodcart/dataset.hpp>

namespace hodcart::detail {

std::string digest_of(std::string_view bytes);
std::string digest_of(std::span<const std::int64_t> numbers);

/// While one lives, fingerprints on this thread know files by their names, as the positions that
/// release 0.2 stored do. Otherwise they know them by their content.
class FingerprintsByName {
 public:
  FingerprintsByName() noexcept;
  FingerprintsByName(const FingerprintsByName&) = delete;
  FingerprintsByName& operator=(const FingerprintsByName&) = delete;
  ~FingerprintsByName();
};

/// The fingerprint of a dataset of files, in both forms.
struct FileFingerprint {
  /// The form that this thread wants.
  [[nodiscard]] const std::string& text() const;

  std::string by_name;
  std::string by_content;
};

/// The dataset's fingerprint or, if it has none, its size. A long one is cut to its digest.
std::string fingerprint_or_size(const Dataset& dataset);

/// Of the files' order and content. It is empty if there are none.
std::string fingerprint_of_files(std::span<const File> files);

/// Of the size and the bytes of a range of a file: all of a short one, and else its two ends and
/// samples from between them. Throws Error if it cannot be read.
std::string content_digest(const File& file, std::int64_t offset, std::int64_t size);
inline std::string content_digest(const File& file) { return content_digest(file, 0, file.size()); }

/// Joins the digests of a few of `count` things, which are spread evenly from the first to the
/// last.
std::string digest_of_samples(std::int64_t count,
                              c10::function_ref<std::string(std::int64_t)> digest_at,
                              std::int64_t most_samples = 4);

/// The same for the content of files. One that is missing is left for its example to report.
std::string digest_of_sampled_files(std::int64_t count,
                                    c10::function_ref<std::string(std::int64_t)> path_at,
                                    std::int64_t most_samples = 4);

}  // namespace hodcart::detail
