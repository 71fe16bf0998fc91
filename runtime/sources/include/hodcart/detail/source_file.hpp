#pragma once

#include <atomic>
#include <filesystem>
#include <hodcart/detail/descriptor.hpp>
#include <span>
#include <vector>

namespace hodcart::detail {

/// A file that must not change under its dataset. It keeps no descriptor. Any thread may use it.
class SourceFile {
 public:
  /// Throws Error with the path.
  explicit SourceFile(const std::filesystem::path& path);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string name() const { return path_.filename(); }
  [[nodiscard]] std::int64_t size() const { return identity_.size; }
  /// In nanoseconds.
  [[nodiscard]] std::int64_t modified() const { return identity_.modified; }

  /// Throws Error if it has changed. Call `check(opened)` after reading.
  [[nodiscard]] Descriptor open() const;
  void check(const Descriptor& opened) const;
  /// Both of those, around one read.
  void read(std::int64_t offset, std::span<char> into) const;
  /// The same check for data that is in memory. It looks again after each tick of the coarse clock
  /// or call of `recheck_all`.
  void check() const;
  static void recheck_all();

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(printable(path_.native()), ": ", parts...);
  }

 private:
  struct Identity {
    bool operator==(const Identity&) const = default;
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t modified = 0;
  };

  /// Of the descriptor or, with none, of the path.
  [[nodiscard]] std::optional<Identity> identity(const Descriptor& opened) const;

  std::filesystem::path path_;  // Absolute, so that a chdir does no harm.
  Identity identity_;
  mutable std::atomic<std::int64_t> checked_at_ = 0;
};

/// The paths that these stand for: "a-{08..11}.tar", "{a,b}.tar" and "a.tar::b.tar" are several,
/// unless a file has that very name. Throws Error for none, or for over a million.
std::vector<std::filesystem::path> expanded(const std::vector<std::filesystem::path>& patterns,
                                            std::string_view function);

}  // namespace hodcart::detail
