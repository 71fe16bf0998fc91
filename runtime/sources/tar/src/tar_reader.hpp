#pragma once

#include <hodcart/detail/file_system.hpp>

struct archive;
struct z_stream_s;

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

  [[nodiscard]] bool is_compressed() const;
  /// The next member that is no folder or device. Throws Error if the tar is cut or damaged.
  std::optional<Header> next();
  /// The start of that member.
  void read(std::span<char> into);

 private:
  struct Closer {
    void operator()(archive* tar) const;
    void operator()(z_stream_s* gzip) const;
  };

  /// Each gives the next bytes, and none at the end.
  std::span<char> read_stored();
  std::span<char> read_inflated();
  [[noreturn]] void refuse() const;

  const File& file_;
  std::int64_t position_ = 0;
  std::vector<char> stored_;
  std::vector<char> inflated_;
  std::unique_ptr<z_stream_s, Closer> gzip_;
  bool is_between_streams_ = false;
  std::string gzip_damage_;
  std::exception_ptr failure_;  // It cannot pass through libarchive, which is C.
  std::unique_ptr<archive, Closer> tar_;
  std::int64_t end_ = 0;  // Of the last member.
  std::string last_name_;
};

}  // namespace hodcart::detail
