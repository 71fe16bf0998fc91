#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace hodcart {

/// What a field's labels mean: label i is `names()[i]`. Copies share the names, so they are cheap.
class Classes {
 public:
  /// Nothing is said about the labels.
  Classes() = default;
  /// An empty list says that the labels have no names, so that a `transform` passes none on.
  Classes(std::vector<std::string> names);
  Classes(std::initializer_list<std::string> names) : Classes(std::vector(names)) {}

  [[nodiscard]] bool is_given() const { return names_ != nullptr; }
  [[nodiscard]] const std::vector<std::string>& names() const;

  /// \private The same names behind a function that may have renumbered the labels. `are_kept`
  /// finds out. It reads examples, so it is called only where two sources seem to disagree.
  [[nodiscard]] Classes if_kept(std::function<bool()> are_kept) const;
  /// \private
  [[nodiscard]] bool still_hold() const { return !are_kept_ || (*are_kept_)(); }
  /// \private Whether it is a copy of the other, and not a list of its own.
  [[nodiscard]] bool is_copy_of(const Classes& other) const { return names_ == other.names_; }

 private:
  std::shared_ptr<const std::vector<std::string>> names_;
  std::shared_ptr<const std::function<bool()>> are_kept_;
};

}  // namespace hodcart
