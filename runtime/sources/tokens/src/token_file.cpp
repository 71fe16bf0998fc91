// The token files that have no index: llm.c's, Lit-GPT's, NumPy's and bare ones.

#include "token_file.hpp"

#include <deque>
#include <hodcart/detail/npy_header.hpp>
#include <hodcart/detail/remote.hpp>
#include <mutex>

#include "bare_tokens.hpp"

namespace hodcart::detail {
namespace {

class UnindexedFile final : public TokenFile {
 public:
  UnindexedFile(const std::filesystem::path& path, const TokenFileOptions& options)
      : TokenFile(path), separator_(options.separator) {
    if (options.header_bytes) {
      open_after_header(*options.header_bytes, options.dtype);
    } else if (is_npy(file().bytes())) {
      open_npy();
    } else if (!open_llm_c() && !open_lit_gpt() && !file().bytes().empty()) {
      open_bare(options.dtype);
    }
    separator_begins_ = separator_ && options.separator_begins.value_or(separator_begins_);
    const auto holds_separator = [&]<class T>(T /*type*/) {
      return !separator_ || token_count() == 0 || static_cast<T>(*separator_) == *separator_;
    };
    if (!with_token_type(tokens().dtype, holds_separator)) {
      refuse_file(file(), ErrorKind::argument, "its tokens are ", dtype_name(tokens().dtype),
                  ", so none is the separator ", separator_.value_or(0));
    }
  }

  [[nodiscard]] std::string cutting() const override {
    if (!separator_) return "one document";
    return concat("separator ", *separator_, separator_begins_ ? " first" : "");
  }
  [[nodiscard]] bool may_have_other_dtype() const override {
    return is_bare_ && separator_ && tokens().find(*separator_, token_count()) == token_count();
  }
  [[nodiscard]] std::int64_t documents() const override { return std::ssize(ends()); }
  [[nodiscard]] LengthRange document(std::int64_t index) const override {
    return {index == 0 ? 0 : ends()[index - 1], ends()[index]};
  }

  void for_each_piece(LengthRange range, TakePiece take) const override {
    // A document ends at its separator, or at the token before the next document's.
    const std::int64_t shift = separator_begins_ ? 1 : 0;
    for (std::int64_t begin = range.begin; begin < range.end;) {
      const std::int64_t left = range.end - begin;
      const std::int64_t searched = std::min(left, token_count() - begin - shift);
      const std::int64_t found =
          separator_ ? tokens().from(begin + shift).find(*separator_, searched) : left;
      const std::int64_t end = begin + std::min(found + 1, left);
      take({std::exchange(begin, end), end}, found == left && end < token_count());
    }
  }

 private:
  void open_npy() {
    const NpyHeader header = naming_file(file(), [&] { return read_npy_header(file().bytes()); });
    if (header.shape.size() != 1) {
      refuse_file(file(), ErrorKind::unsupported, "its shape is ", at::IntArrayRef(header.shape),
                  ", but tokens have one dimension");
    }
    if (header.is_big_endian)
      refuse_file(file(), ErrorKind::unsupported,
                  "it is big-endian; save it again in this machine's order");
    set_tokens(header.bytes, header.dtype, header.shape[0], "its header");
  }

  // Its header is 256 int32: a magic number, a version, the count, and zeros.
  bool open_llm_c() {
    constexpr std::size_t header_bytes = 1024;
    constexpr std::int32_t gpt2 = 20240520;
    constexpr std::int32_t llama3 = 20240801;
    constexpr std::int32_t evaluation = 20240522;
    const std::string_view bytes = file().bytes();
    const auto word = [&](int index) { return load_at<std::int32_t>(bytes.data(), index); };
    if (bytes.size() < 8 || (word(0) != gpt2 && word(0) != llama3 && word(0) != evaluation))
      return false;
    if (word(0) == evaluation)
      refuse_file(file(), ErrorKind::unsupported,
                  "it holds llm.c's evaluation records, not tokens");
    if (word(1) != (word(0) == gpt2 ? 1 : 7))
      refuse_file(file(), ErrorKind::unsupported, "it has the unknown llm.c version ", word(1));
    if (bytes.size() < header_bytes) file().refuse("it is cut short in its header");
    set_tokens(header_bytes, word(0) == gpt2 ? at::kUInt16 : at::kUInt32, word(2), "its header");
    separator_begins_ = true;
    return true;
  }

  // Its header is "LITPKDS", a version:u64, a type:u8 and a count:u64.
  bool open_lit_gpt() {
    constexpr std::size_t header_bytes = 24;
    const std::string_view bytes = file().bytes();
    if (!bytes.starts_with("LITPKDS")) return false;
    if (bytes.size() < header_bytes) file().refuse("it is cut short in its header");
    if (const auto version = load_at<std::uint64_t>(&bytes[7], 0); version != 1) {
      refuse_file(file(), ErrorKind::unsupported, "it has version ", version,
                  " of Lit-GPT's format, and not 1");
    }
    constexpr std::array dtypes{at::kByte, at::kChar,  at::kShort,  at::kInt,
                                at::kLong, at::kFloat, at::kDouble, at::kUInt16};
    const std::size_t code = static_cast<unsigned char>(bytes[15]);
    if (code < 1 || code > dtypes.size()) file().refuse("it has the unknown type code ", code);
    set_tokens(header_bytes, dtypes[code - 1], load_at<std::int64_t>(&bytes[16], 0), "its header");
    return true;
  }

  void open_after_header(std::int64_t header_bytes, std::optional<at::ScalarType> dtype) {
    if (!dtype) fail("header_bytes needs the type of the tokens, as in {.dtype = at::kUInt16}");
    if (header_bytes < 0 || header_bytes > file().size()) {
      refuse_file(file(), ErrorKind::argument, "it has ", file().size(),
                  " bytes, so header_bytes cannot be ", header_bytes);
    }
    set_tokens(header_bytes, *dtype, std::nullopt, "");
  }

  void open_bare(std::optional<at::ScalarType> dtype) {
    const std::string_view bytes = file().bytes();
    if (bytes.starts_with("version https://git-lfs")) {
      file().refuse("it is a Git LFS pointer, not the file itself; run `git lfs pull`");
    }
    if (bytes.starts_with(std::string_view("MMIDIDX\0\0", 9))) {
      refuse_file(file(), ErrorKind::argument,
                  "it is a Megatron index; name it PREFIX.idx, beside its PREFIX.bin");
    }
    const std::string format = other_format_of(bytes, dtype.value_or(at::kByte));
    if (!format.empty()) {
      refuse_file(file(), ErrorKind::unsupported, "it is ", format,
                  ". If it does hold bare tokens, set header_bytes to where they begin");
    }
    if (!dtype) {
      refuse_file(file(), ErrorKind::argument,
                  "it has no header and no .idx beside it, so it needs the type of its tokens, as "
                  "in {.dtype = at::kUInt16}");
    }
    set_tokens(0, *dtype, std::nullopt, "");
    if (const std::string sign = sign_of_other_dtype(tokens(), token_count()); !sign.empty()) {
      refuse_file(
          file(), ErrorKind::argument, "read as ", dtype_name(*dtype), ", ", sign,
          "; give the dtype that it was written in or, if this is it, set header_bytes = 0");
    }
    is_bare_ = true;
  }

  const std::deque<std::int64_t>& ends() const {
    std::call_once(is_indexed_, [&] {
      check();
      ends_.clear();
      for_each_piece({0, token_count()},
                     [&](LengthRange piece, bool) { ends_.push_back(piece.end); });
    });
    return ends_;
  }

  std::optional<std::int64_t> separator_;
  bool separator_begins_ = false;
  bool is_bare_ = false;
  mutable std::once_flag is_indexed_;
  mutable std::deque<std::int64_t> ends_;
};

}  // namespace

void TokenFile::set_tokens(std::size_t offset, at::ScalarType dtype,
                           std::optional<std::int64_t> count, std::string_view counted_by) {
  if (!at::isIntegralType(dtype, false)) {
    refuse_file(file_, ErrorKind::unsupported, "tokens are whole numbers, not ", dtype_name(dtype));
  }
  const std::size_t bytes = file_.size() - offset;
  const std::size_t width = c10::elementSize(dtype);
  token_count_ = static_cast<std::int64_t>(bytes / width);
  if (count && *count != token_count_) {
    file_.refuse(*count > token_count_ ? "it is cut short: " : "it is damaged: ", counted_by,
                 " counts ", *count, " tokens, but it holds ", token_count_);
  }
  if (bytes % width != 0) {
    file_.refuse("its ", bytes, " bytes of tokens are no whole number of ", dtype_name(dtype),
                 "; it is cut short, or has another dtype");
  }
  tokens_ = {file_.bytes().data() + offset, dtype};
}

TokenView TokenFile::tokens_in(LengthRange range) const {
  if (tokens_.first != nullptr || range.begin == range.end)
    return tokens_.from(tokens_.first == nullptr ? 0 : range.begin);
  const auto width = static_cast<std::int64_t>(c10::elementSize(tokens_.dtype));
  thread_local std::string bytes;
  bytes.resize((range.end - range.begin) * width);
  file_.read(range.begin * width, bytes);
  return {bytes.data(), tokens_.dtype};
}

void TokenFile::fetch_ahead(LengthRange range, Fetching& fetching) const {
  const auto width = static_cast<std::int64_t>(c10::elementSize(tokens_.dtype));
  if (tokens_.first == nullptr)
    fetching.want_example(file_, range.begin * width, (range.end - range.begin) * width);
}

/// What a Megatron pair's two names begin with, if the path is one of them or that prefix.
static std::optional<std::filesystem::path> megatron_prefix(const std::filesystem::path& path) {
  const auto is_there = [](const std::string& name) {
    return version_or_none(name) != FileVersion();
  };
  std::filesystem::path prefix = std::filesystem::path(path).replace_extension();
  if (path.extension() == ".idx") return prefix;
  if (path.extension() == ".bin" && is_there(prefix.native() + ".idx")) return prefix;
  if (!is_there(path) && is_there(path.native() + ".idx")) return path;
  return std::nullopt;
}

std::unique_ptr<const TokenFile> open_token_file(const std::filesystem::path& path,
                                                 const TokenFileOptions& options) {
  if (const auto prefix = options.header_bytes ? std::nullopt : megatron_prefix(path)) {
    return open_megatron(*prefix);
  }
  return std::make_unique<UnindexedFile>(path, options);
}

}  // namespace hodcart::detail
