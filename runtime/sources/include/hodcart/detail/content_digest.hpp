#pragma once

// Digests of what files hold, for fingerprints. Stored positions have them, so they can never
// change.

#include <c10/util/FunctionRef.h>

#include <hodcart/detail/source_file.hpp>

namespace hodcart::detail {

/// Of the size and the bytes of a range of a file: all of a short one, and else its two ends and
/// samples from between them. Throws Error if it cannot be read.
std::string content_digest(const SourceFile& file, std::int64_t offset, std::int64_t size);
inline std::string content_digest(const SourceFile& file) {
  return content_digest(file, 0, file.size());
}

/// Joins the digests of a few of `count` things, which are spread evenly from the first to the
/// last.
std::string digest_of_samples(std::int64_t count,
                              c10::function_ref<std::string(std::int64_t)> digest_at);

/// The same for the content of files. One that is missing is left for its example to report.
std::string digest_of_sampled_files(std::int64_t count,
                                    c10::function_ref<std::string(std::int64_t)> path_at);

}  // namespace hodcart::detail
