#pragma once

#include <hodcart/detail/decompressor.hpp>
#include <hodcart/detail/file_system.hpp>

struct archive;

namespace hodcart::detail {

/// One pass over a tar, which may be compressed, or several tars joined. Its errors lack the path.
class TarReader {
 public:
  struct Header {
    enum class Kind { file, hard_link, symbolic_link, sparse };
    Kind kind = Kind::file;
    std::string name{};
    std::string target{};  // Of a hard link.
    std::int64_t offset = 0;
    std::int64_t size = 0;
  };

  explicit TarReader(const File& file);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  [[nodiscard]] bool is_compressed() const { return decompressor_.has_value(); }
  /// The next member that is no folder or device. Throws Error if the tar is cut or damaged.
  std::optional<Header> next();
  /// The start of that member.
  void read(std::span<char> into);

 private:
  struct Closer {
    void operator()(archive* tar) const;
  };

  /// Puts the next bytes in the buffer, and returns their count, which is 0 at the end.
  std::int64_t refill();
  [[noreturn]] void refuse() const;

  const File& file_;
  std::int64_t position_ = 0;
  std::vector<char> buffer_;
  std::optional<Decompressor> decompressor_;
  std::exception_ptr failure_;  // It cannot pass through libarchive, which is C.
  std::unique_ptr<archive, Closer> tar_;
  std::int64_t end_ = 0;  // Of the last member.
  std::string last_name_;
};

}  // namespace hodcart::detail
