#pragma once

#include <atomic>
#include <filesystem>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

/// A whole file, mapped to be read. It keeps no descriptor. Any thread may use it.
class MappedFile {
 public:
  /// Throws Error with the path.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] std::string name() const { return path_.filename(); }

  /// Call it before reading. It throws Error if the file has changed, and looks again after each
  /// tick of the coarse clock or call of `recheck_all`.
  void check() const;
  static void recheck_all();

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(printable(path_.native()), ": ", parts...);
  }

 private:
  using Identity = std::array<std::int64_t, 4>;

  std::filesystem::path path_;  // Absolute, so that a chdir does no harm.
  std::string_view bytes_;
  Identity identity_{};
  mutable std::atomic<std::int64_t> checked_at_ = 0;
};

}  // namespace hodcart::detail
