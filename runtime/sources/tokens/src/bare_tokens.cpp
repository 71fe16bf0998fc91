#include "bare_tokens.hpp"

namespace hodcart::detail {
namespace {

/// The chunks of litdata and the shards of MosaicML begin with a count of items, and then the
/// offset of each item and of the end, all as uint32. Gives the offset of the first item.
std::optional<std::int64_t> first_item_of_chunk(std::string_view file) {
  const auto word = [&](std::int64_t i) -> std::int64_t {
    return load_at<std::uint32_t>(file.data(), i);
  };
  const std::int64_t size = std::ssize(file);
  if (size < 12 || word(0) == 0) return std::nullopt;
  const std::int64_t table_end = 4 * (word(0) + 2);
  if (table_end > size || word(1) < table_end || word(word(0) + 1) != size) return std::nullopt;
  for (std::int64_t item = 1; item <= word(0); ++item) {
    if (word(item) > word(item + 1)) return std::nullopt;
  }
  return word(1);
}

bool is_plain_text(std::string_view file) {
  constexpr std::size_t too_short_to_tell = 64;
  const std::string_view start = file.substr(0, 4096);
  const auto is_control = [](unsigned char byte) {
    return byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t';
  };
  return start.size() >= too_short_to_tell && std::ranges::none_of(start, is_control) &&
         start.find_first_of(" \n") != std::string_view::npos;
}

}  // namespace

std::string other_format_of(std::string_view file, at::ScalarType dtype) {
  using namespace std::string_view_literals;
  struct Signature {
    std::size_t offset;
    std::string_view bytes;
    std::string_view format;
  };
  constexpr std::array<Signature, 15> signatures{{
      {0, "\x1f\x8b\x08", "compressed with gzip; decompress it"},
      {0, "\x28\xb5\x2f\xfd", "compressed with zstd; decompress it"},
      {0, "\xfd\x37zXZ\0"sv, "compressed with xz; decompress it"},
      {4, "1AY&SY", "compressed with bzip2; decompress it"},
      {0, "\x04\x22\x4d\x18", "compressed with lz4; decompress it"},
      {0, "PK\3\4", "a zip file, as .pt and .npz files are; convert its tokens to .npy"},
      {0, "\x80\x02\x8a\x0a\x6c\xfc", "a file of torch.save; convert its tokens to .npy"},
      {0, "\x80\x04\x95", "a pickle; save its tokens as .npy"},
      {0, "\x80\x05\x95", "a pickle; save its tokens as .npy"},
      {4, "\0\0\0\0{\""sv, "a safetensors file; convert its tokens to .npy"},
      {0, "\x89HDF\r\n", "an HDF5 file; save its tokens as .npy"},
      {0, "PAR1\x15", "a Parquet file; read it with table_files"},
      {0, "ARROW1\0"sv, "an Arrow file; read it with table_files"},
      {0, "\xff\xff\xff\xff", "an Arrow stream; read it with table_files"},
      {257, "ustar", "a tar file; unpack it"},
  }};
  for (const auto& [offset, bytes, format] : signatures) {
    if (file.size() > offset && file.substr(offset).starts_with(bytes)) return std::string(format);
  }
  if (const std::optional<std::int64_t> first = first_item_of_chunk(file)) {
    return concat("a chunk of litdata's or MosaicML's, whose items begin at byte ", *first);
  }
  if (c10::elementSize(dtype) > 1 && is_plain_text(file)) return "text; tokenise it";
  return {};
}

std::string sign_of_other_dtype(TokenView tokens, std::int64_t count) {
  constexpr std::int64_t largest_vocabulary = 1 << 24;
  constexpr std::int64_t ignored_label = -100;
  if (c10::elementSize(tokens.dtype) == 1) return {};
  std::vector<std::int64_t> sample(std::min<std::int64_t>(count, 4096));
  tokens.widen(std::ssize(sample), sample.data());
  for (const std::int64_t token : sample) {
    if (token > largest_vocabulary || token < ignored_label)
      return concat("it has the token ", token);
  }
  // The upper half of a wider token is 0, or little more in a vocabulary of over 65,536.
  constexpr std::int64_t too_short_to_tell = 4;
  const std::int64_t pairs = std::ssize(sample) / 2;
  const std::int64_t largest_upper_half = c10::elementSize(tokens.dtype) == 2 ? 3 : 0;
  std::int64_t larger_lower_halves = 0;
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const std::int64_t upper = sample[2 * pair + 1];
    if (upper < 0 || upper > largest_upper_half) return {};
    if (sample[2 * pair] > (upper == 0 ? 0 : 255)) ++larger_lower_halves;
  }
  if (pairs < too_short_to_tell || 2 * larger_lower_halves <= pairs) return {};
  return "every second token is 0 or close to it";
}

}  // namespace hodcart::detail
