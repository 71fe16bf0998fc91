#pragma once

#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/tokens.hpp>

#include <hodcart/detail/token_view.hpp>

namespace hodcart::detail {

/// A whole file, mapped to be read. Call `check` before reading.
class MappedFile : public File {
 public:
  /// One in a store that is `read_in_parts` is not mapped, and has no `bytes`.
  explicit MappedFile(const std::filesystem::path& path, bool is_read_in_parts = false)
      : File(path), bytes_(is_read_in_parts && remote() ? std::string_view() : map()) {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] std::string name() const { return path().filename(); }
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    refuse_file(*this, ErrorKind::damaged, parts...);
  }

 private:
  std::string_view bytes_;
};

/// Tokens, and where their documents end. Any thread may use it.
class TokenFile {
 public:
  /// Is told of a document's tokens within a range, and whether the document goes on after them.
  using TakePiece = c10::function_ref<void(LengthRange piece, bool goes_on)>;

  virtual ~TokenFile() = default;

  /// All of them, if the file is mapped. Their dtype is right in any case.
  [[nodiscard]] TokenView tokens() const { return tokens_; }
  /// Those of a range. The view lasts until this thread's next call.
  [[nodiscard]] TokenView tokens_in(LengthRange range) const;
  void fetch_ahead(LengthRange range, Fetching& fetching) const;
  [[nodiscard]] std::int64_t token_count() const { return token_count_; }
  [[nodiscard]] const MappedFile& file() const { return file_; }
  [[nodiscard]] virtual std::vector<File> files() const { return {file_}; }
  /// Throws Error if its files have changed.
  virtual void check() const { file_.check(); }
  /// How it is cut into documents, for a fingerprint.
  [[nodiscard]] virtual std::string cutting() const = 0;
  /// For a fingerprint.
  [[nodiscard]] virtual std::string digest() const { return content_digest(file_); }
  /// Whether nothing bears out its dtype: it has no header, and its separator never occurs.
  [[nodiscard]] virtual bool may_have_other_dtype() const { return false; }

  /// These two may index the file first.
  [[nodiscard]] virtual std::int64_t documents() const = 0;
  [[nodiscard]] virtual LengthRange document(std::int64_t index) const = 0;
  /// It needs no index of its own, and passes over empty documents.
  virtual void for_each_piece(LengthRange range, TakePiece take) const = 0;

 protected:
  explicit TokenFile(const std::filesystem::path& path, bool is_read_in_parts = false)
      : file_(path, is_read_in_parts) {}
  /// Throws Error unless the rest of the file is that many tokens or, with no count, any number.
  void set_tokens(std::size_t offset, at::ScalarType dtype, std::optional<std::int64_t> count,
                  std::string_view counted_by);

 private:
  MappedFile file_;
  TokenView tokens_;
  std::int64_t token_count_ = 0;
};

/// These throw Error with the path.
std::unique_ptr<const TokenFile> open_token_file(const std::filesystem::path& path,
                                                 const TokenFileOptions& options);
std::unique_ptr<const TokenFile> open_megatron(const std::filesystem::path& prefix);

}  // namespace hodcart::detail
