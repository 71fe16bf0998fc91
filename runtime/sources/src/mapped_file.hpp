#pragma once

#include <hodcart/detail/source_file.hpp>

namespace hodcart::detail {

/// A whole file, mapped to be read. Call `check` before reading.
class MappedFile : public SourceFile {
 public:
  /// Throws Error with the path.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace hodcart::detail
