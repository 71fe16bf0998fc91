#pragma once

// How the names in files and in options are matched.

#include <functional>
#include <map>
#include <span>

#include "column.hpp"

namespace hodcart::detail {

/// Equal for names that differ only in letter case, and in how their words are joined.
std::string column_key(std::string_view name);

/// Finds things by name: the same name or, failing that, the only one with the same key.
class NameIndex {
 public:
  NameIndex() = default;
  template <class Range, class NameOf = std::identity>
  explicit NameIndex(const Range& range, NameOf name_of = {}) {
    for (const auto& element : range) add(std::invoke(name_of, element));
  }

  /// Throws Error if several fit.
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;
  /// The indices of one file's columns, each of which gets its own. New names are added.
  std::vector<std::size_t> indices_for(std::span<const Column> columns);

 private:
  std::size_t add(const std::string& name);

  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t> by_key_;
};

}  // namespace hodcart::detail
