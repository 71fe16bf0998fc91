#include <zlib.h>

#include <hodcart/detail/content_digest.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart::detail {

std::string content_digest(const SourceFile& file, std::int64_t offset, std::int64_t size) {
  constexpr std::int64_t end_bytes = 32 << 10;
  constexpr std::int64_t sample_bytes = 4 << 10;
  constexpr std::int64_t samples = 16;
  std::vector<std::int64_t> numbers{size};
  std::string bytes;
  const auto add = [&](std::int64_t begin, std::int64_t count) {
    bytes.resize(count);
    file.read(offset + begin, bytes);
    const auto* first = reinterpret_cast<const Bytef*>(bytes.data());
    numbers.push_back(static_cast<std::int64_t>(crc32_z(0, first, bytes.size())));
  };
  if (size <= 2 * end_bytes + samples * sample_bytes) {
    add(0, size);
    return digest_of(numbers);
  }
  add(0, end_bytes);
  const std::int64_t stride = (size - 2 * end_bytes) / samples;
  for (std::int64_t i = 0; i < samples; ++i) {
    add(end_bytes + i * stride + (stride - sample_bytes) / 2, sample_bytes);
  }
  add(size - end_bytes, end_bytes);
  return digest_of(numbers);
}

std::string digest_of_samples(std::int64_t count,
                              c10::function_ref<std::string(std::int64_t)> digest_at) {
  const std::int64_t samples = std::min<std::int64_t>(count, 4);
  std::string digests;
  for (std::int64_t i = 0; i < samples; ++i) {
    digests += digest_at(i == 0 ? 0 : (count - 1) * i / (samples - 1)) + '/';
  }
  return digest_of(digests);
}

std::string digest_of_sampled_files(std::int64_t count,
                                    c10::function_ref<std::string(std::int64_t)> path_at) {
  return digest_of_samples(count, [&](std::int64_t index) -> std::string {
    try {
      return content_digest(SourceFile(path_at(index)));
    } catch (const Error&) {
      return {};
    }
  });
}

}  // namespace hodcart::detail
