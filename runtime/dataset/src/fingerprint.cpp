#include <fmt/format.h>
#include <zlib.h>

#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

constinit thread_local int requests_for_names = 0;

template <class Numbers>
std::string digest_text(const Numbers& numbers) {
  std::uint64_t digest = 0;
  for (const auto number : numbers) {
    digest = mix(digest + StreamKey::golden +
                 static_cast<std::make_unsigned_t<std::decay_t<decltype(number)>>>(number));
  }
  return fmt::format("{:016x}", digest);
}

}  // namespace

std::string digest_of(std::string_view bytes) { return digest_text(bytes); }
std::string digest_of(std::span<const std::int64_t> numbers) { return digest_text(numbers); }

FingerprintsByName::FingerprintsByName() noexcept { ++requests_for_names; }
FingerprintsByName::~FingerprintsByName() { --requests_for_names; }

const std::string& FileFingerprint::text() const {
  return requests_for_names > 0 ? by_name : by_content;
}

std::string fingerprint_or_size(const Dataset& dataset) {
  constexpr std::size_t longest = 120;
  const std::string own = dataset.fingerprint();
  if (own.empty()) return concat(dataset.size(), " examples");
  return own.size() > longest ? digest_of(own) : own;
}

std::string fingerprint_of_files(std::span<const File> files) {
  if (files.empty()) return {};
  std::vector<std::string> digests(files.size());
  for_each_file(
      files.size(), [&](std::size_t i) { digests[i] = content_digest(files[i]); }, {},
      threads_to_open(files[0].path()));
  std::string all;
  for (const std::string& digest : digests) all += digest;
  return concat(files.size(), " files that hold ", digest_of(all));
}

std::string content_digest(const File& file, std::int64_t offset, std::int64_t size) {
  constexpr std::int64_t end_bytes = 32 << 10;
  constexpr std::int64_t sample_bytes = 4 << 10;
  constexpr std::int64_t samples = 16;
  std::vector<std::pair<std::int64_t, std::int64_t>> parts{{0, size}};
  if (size > 2 * end_bytes + samples * sample_bytes) {
    parts = {{0, end_bytes}};
    const std::int64_t stride = (size - 2 * end_bytes) / samples;
    for (std::int64_t i = 0; i < samples; ++i)
      parts.emplace_back(end_bytes + i * stride + (stride - sample_bytes) / 2, sample_bytes);
    parts.emplace_back(size - end_bytes, end_bytes);
  }
  std::vector<std::int64_t> numbers{size};
  for (const auto& [begin, count] : parts) {
    std::string bytes(count, '\0');
    file.read(offset + begin, bytes);
    // The first request finds where the file is served from, and the others go there together.
    for (std::size_t i = 1; begin == 0 && i < parts.size(); ++i)
      prefetch(file, offset + parts[i].first, parts[i].second);
    const auto* first = reinterpret_cast<const Bytef*>(bytes.data());
    numbers.push_back(static_cast<std::int64_t>(crc32_z(0, first, bytes.size())));
  }
  return digest_of(numbers);
}

std::string digest_of_samples(std::int64_t count,
                              c10::function_ref<std::string(std::int64_t)> digest_at,
                              std::int64_t most_samples) {
  const std::int64_t samples = std::min(count, most_samples);
  std::string digests;
  for (std::int64_t i = 0; i < samples; ++i) {
    digests += digest_at(i == 0 ? 0 : (count - 1) * i / (samples - 1)) + '/';
  }
  return digest_of(digests);
}

std::string digest_of_sampled_files(std::int64_t count,
                                    c10::function_ref<std::string(std::int64_t)> path_at,
                                    std::int64_t most_samples) {
  const auto digest_at = [&](std::int64_t index) -> std::string {
    try {
      return content_digest(File(path_at(index)));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
      return {};
    }
  };
  return digest_of_samples(count, digest_at, most_samples);
}

}  // namespace hodcart::detail
