#pragma once

#include <hodcart/file.hpp>

struct archive;
struct z_stream_s;

namespace hodcart::detail {

/// Whether it begins as gzip, zstd, bzip2, xz or LZ4 does.
bool is_compressed(const File& file);

/// One pass over what a compressed file holds. It may be several streams, as `cat` joins them.
class Decompressor {
 public:
  explicit Decompressor(File file);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  /// Returns how many bytes it has written, which are fewer only at the end. Throws Error, without
  /// the path, if the file is cut short or damaged.
  std::size_t read(std::span<char> into);

 private:
  struct Closer {
    void operator()(archive* stream) const;
    void operator()(z_stream_s* gzip) const;
  };

  void open_archive();
  std::span<char> read_stored();
  std::size_t inflate_into(std::span<char> into);
  [[noreturn]] void refuse_archive() const;

  File file_;
  std::int64_t position_ = 0;
  std::vector<char> stored_;
  std::unique_ptr<z_stream_s, Closer> gzip_;
  bool is_between_streams_ = false;
  std::exception_ptr failure_;  // It cannot pass through libarchive, which is C.
  std::unique_ptr<archive, Closer> archive_;
  bool is_at_end_ = false;
};

}  // namespace hodcart::detail
