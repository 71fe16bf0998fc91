// Megatron's indexed dataset. The .bin holds the tokens, and the .idx this, with nothing aligned:
//
//     "MMIDIDX\0\0" version:u64 type:u8 S:u64 D:u64
//     length:i32[S] byte_offset:i64[S] first_sequence:i64[D] [mode:i8[S]]
//
// D is one more than the documents. Opening reads only the ends of the tables, and each document is
// checked when it is used.

#include "token_file.hpp"

namespace hodcart::detail {
namespace {

constexpr std::size_t megatron_header_bytes = 34;

/// The .idx, which is opened first so that a missing pair is reported by its name.
struct MegatronIndex {
  explicit MegatronIndex(const std::filesystem::path& path) : index(path) {
    constexpr std::array dtypes{at::kByte, at::kChar,   at::kShort, at::kInt,
                                at::kLong, at::kDouble, at::kFloat, at::kUInt16};
    const std::string_view bytes = index.bytes();
    if (bytes.size() < megatron_header_bytes ||
        !bytes.starts_with(std::string_view("MMIDIDX\0\0", 9))) {
      index.refuse("it is cut short, or is no Megatron index");
    }
    if (const auto version = load_at<std::uint64_t>(&bytes[9], 0); version != 1) {
      refuse_file(index, ErrorKind::unsupported, "it has version ", version,
                  " of Megatron's format, and not 1");
    }
    const std::size_t code = static_cast<unsigned char>(bytes[17]);
    if (code < 1 || code > dtypes.size()) index.refuse("it has the unknown type code ", code);
    dtype = dtypes[code - 1];

    const auto sequences = load_at<std::uint64_t>(&bytes[18], 0);
    const auto entries = load_at<std::uint64_t>(&bytes[26], 0);
    const std::uint64_t tables = bytes.size() - megatron_header_bytes;
    const std::uint64_t needed = 12 * sequences + 8 * entries;
    if (sequences > tables || entries > tables || entries == 0 ||
        (tables != needed && tables != needed + sequences)) {
      index.refuse("it is cut short or damaged: its size does not fit ", sequences,
                   " sequences and ", entries, " document marks");
    }
    sequence_count = static_cast<std::int64_t>(sequences);
    document_count = static_cast<std::int64_t>(entries) - 1;
    lengths = bytes.data() + megatron_header_bytes;
    offsets = lengths + 4 * sequences;
    first_sequences = offsets + 8 * sequences;
  }

  MappedFile index;
  at::ScalarType dtype;
  std::int64_t sequence_count;
  std::int64_t document_count;
  const char* lengths;
  const char* offsets;
  const char* first_sequences;
};

class MegatronFile final : MegatronIndex, public TokenFile {
 public:
  explicit MegatronFile(const std::string& prefix)
      : MegatronIndex(prefix + ".idx"),
        TokenFile(prefix + ".bin", /*is_read_in_parts=*/true),
        width_(c10::elementSize(dtype)) {
    if (first_sequence(0) != 0 || first_sequence(document_count) != sequence_count) {
      index.refuse("it is damaged: its documents do not cover its sequences");
    }
    const std::int64_t last = sequence_count - 1;
    if (last >= 0 && offset(0) != 0) index.refuse("it is damaged: its first sequence is not at 0");
    set_tokens(0, dtype, last < 0 ? 0 : offset(last) / width_ + length(last), quote(index.name()));
  }

  [[nodiscard]] std::vector<File> files() const override { return {index, file()}; }
  void check() const override {
    index.check();
    TokenFile::check();
  }
  [[nodiscard]] std::string cutting() const override {
    return concat(document_count, " documents");
  }
  [[nodiscard]] std::string digest() const override {
    return content_digest(index) + TokenFile::digest();
  }
  [[nodiscard]] std::int64_t documents() const override { return document_count; }

  [[nodiscard]] LengthRange document(std::int64_t number) const override {
    const LengthRange range{start_of(number), start_of(number + 1)};
    std::int64_t reached = range.begin;
    bool is_sound = first_sequence(number) <= first_sequence(number + 1);
    for (auto next = first_sequence(number); is_sound && next < first_sequence(number + 1);
         ++next) {
      is_sound = offset(next) == reached * width_ && length(next) >= 0;
      reached += length(next);
    }
    if (!is_sound || reached != range.end) {
      index.refuse("it is damaged: the sequences of document ", number,
                   " do not follow each other");
    }
    return range;
  }

  void for_each_piece(LengthRange range, TakePiece take) const override {
    std::int64_t low = 0;
    for (std::int64_t high = document_count; high - low > 1;) {
      const std::int64_t middle = (low + high) / 2;
      (start_of(middle) <= range.begin ? low : high) = middle;
    }
    for (std::int64_t begin = range.begin; begin < range.end; ++low) {
      const LengthRange whole = document(low);
      if (whole.end <= begin) continue;
      const std::int64_t end = std::min(whole.end, range.end);
      take({std::exchange(begin, end), end}, end < whole.end);
    }
  }

 private:
  [[nodiscard]] std::int64_t length(std::int64_t sequence) const {
    return load_at<std::int32_t>(lengths, sequence);
  }
  [[nodiscard]] std::int64_t offset(std::int64_t sequence) const {
    constexpr std::int64_t largest = std::int64_t{1} << 62;
    const auto bytes = load_at<std::int64_t>(offsets, sequence);
    if (bytes < 0 || bytes > largest)
      index.refuse("it is damaged: sequence ", sequence, " is at ", bytes);
    return bytes;
  }
  [[nodiscard]] std::int64_t first_sequence(std::int64_t number) const {
    const auto sequence = load_at<std::int64_t>(first_sequences, number);
    if (sequence < 0 || sequence > sequence_count) {
      index.refuse("it is damaged: document ", number, " starts at sequence ", sequence, " of ",
                   sequence_count);
    }
    return sequence;
  }
  [[nodiscard]] std::int64_t start_of(std::int64_t number) const {
    const std::int64_t sequence = first_sequence(number);
    const std::int64_t start =
        sequence == sequence_count ? token_count() : offset(sequence) / width_;
    if (start > token_count()) {
      index.refuse("document ", number, " points past the end of ", quote(file().name()));
    }
    return start;
  }

  std::int64_t width_;
};

}  // namespace

std::unique_ptr<const TokenFile> open_megatron(const std::filesystem::path& prefix) {
  return std::make_unique<MegatronFile>(prefix.native());
}

}  // namespace hodcart::detail
