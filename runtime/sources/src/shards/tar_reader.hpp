#pragma once

#include <hodcart/detail/source_file.hpp>

struct archive;
struct gzFile_s;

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

  explicit TarReader(const Descriptor& file);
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
    void operator()(gzFile_s* gzip) const;
  };

  void open_gzip(const Descriptor& file);
  [[noreturn]] void refuse() const;

  std::unique_ptr<gzFile_s, Closer> gzip_;
  std::vector<char> inflated_;
  std::unique_ptr<archive, Closer> tar_;
  std::int64_t end_ = 0;  // Of the last member.
  std::string last_name_;
};

}  // namespace hodcart::detail
