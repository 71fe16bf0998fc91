#include "column_names.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

/// Whether a space, underscore or hyphen between these two only joins words. Elsewhere it may be a
/// minus or a mark, as in "t-1" and "_id", or keep numbers apart, as in "x1_1".
bool joins_words(char before, char joint, char after) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  if (before == '\0' || after == '\0') return joint == ' ';
  if (joint == '-' && is_digit(after)) return false;
  return !is_digit(before) || !is_digit(after);
}

}  // namespace

std::string column_key(std::string_view name) {
  std::string spaced = boost::replace_all_copy(std::string(name), "\u00a0", " ");
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == '\t' || letter == '\r' || letter == '\n'; }, ' ');
  std::string key;
  for (std::size_t i = 0; i < spaced.size(); ++i) {
    const char letter = spaced[i];
    if (letter != ' ' && letter != '_' && letter != '-') {
      key += std::tolower(letter, std::locale::classic());
      continue;
    }
    const std::size_t next = spaced.find_first_not_of(' ', i + 1);
    const char after = next == std::string::npos ? '\0' : spaced[next];
    if (!joins_words(key.empty() ? '\0' : key.back(), letter, after))
      key += letter == '-' ? '-' : '_';
  }
  return key;
}

std::size_t NameIndex::add(const std::string& name) {
  by_key_.emplace(column_key(name), names_.size());
  names_.push_back(name);
  return names_.size() - 1;
}

std::optional<std::size_t> NameIndex::find(std::string_view name) const {
  std::vector<std::size_t> alike;
  std::vector<std::size_t> same;
  for (auto [entry, end] = by_key_.equal_range(column_key(name)); entry != end; ++entry) {
    (names_[entry->second] == name ? same : alike).push_back(entry->second);
  }
  const std::vector<std::size_t>& best = same.empty() ? alike : same;
  if (best.size() > 1) {
    fail("both ", quote(names_[best[0]]), " and ", quote(names_[best[1]]), " may be the column ",
         quote(name), "; rename one, or leave it out of `columns`");
  }
  return best.empty() ? std::nullopt : std::optional(best.front());
}

std::vector<std::size_t> NameIndex::indices_for(std::span<const Column> columns) {
  std::vector<std::size_t> column_indices(columns.size());
  std::vector<bool> is_placed(columns.size());
  std::vector<bool> is_taken(names_.size());
  for (const bool needs_same_name : {true, false}) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (is_placed[i]) continue;
      auto [entry, end] = by_key_.equal_range(column_key(columns[i].name));
      for (; entry != end && !is_placed[i]; ++entry) {
        const std::size_t column_index = entry->second;
        if (is_taken[column_index] || (needs_same_name && names_[column_index] != columns[i].name))
          continue;
        column_indices[i] = column_index;
        is_placed[i] = true;
        is_taken[column_index] = true;
      }
    }
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!is_placed[i]) column_indices[i] = add(columns[i].name);
  }
  return column_indices;
}

}  // namespace hodcart::detail
