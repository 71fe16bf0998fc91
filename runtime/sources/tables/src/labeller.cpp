#include "labeller.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace hodcart::detail {
namespace {

struct SortKey {
  std::uint64_t start;  // Most comparisons end here, without a look at the name.
  std::pair<const std::string, std::int64_t>* entry;
};

std::uint64_t first_bytes_of(std::string_view name) {
  std::uint64_t start = 0;
  name.copy(reinterpret_cast<char*>(&start), sizeof(start));
  return __builtin_bswap64(start);
}

/// It keeps the order of whole numbers from the lowest int64 on. A name that is none comes last.
std::uint64_t rank_of_number(std::string_view name) {
  const std::optional<std::int64_t> number = parsed_as<std::int64_t>(name);
  if (!number) return std::numeric_limits<std::uint64_t>::max();
  return static_cast<std::uint64_t>(*number) ^ (std::uint64_t{1} << 63);
}

}  // namespace

Labeller::Labeller(const std::string& column, std::vector<std::string> classes,
                   std::optional<std::int64_t> unknown)
    : column_(column), unknown_(unknown.value_or(none)), is_finding_(classes.empty()) {
  if (!is_finding_) settle_on(std::move(classes));
}

std::int64_t Labeller::add(std::string_view name) {
  const std::int64_t label = std::ssize(labels_);
  labels_.emplace(name, label);
  return label;
}

std::vector<std::int64_t> Labeller::settle(bool as_numbers) {
  std::vector<SortKey> keys;
  keys.reserve(labels_.size());
  for (auto& entry : labels_) {
    const std::string& name = entry.first;
    keys.push_back({as_numbers ? rank_of_number(name) : first_bytes_of(name), &entry});
  }
  std::ranges::sort(keys, [](const SortKey& a, const SortKey& b) {
    return a.start != b.start ? a.start < b.start : a.entry->first < b.entry->first;
  });
  std::vector<std::int64_t> final_labels(keys.size());
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const SortKey& key : keys) {
    auto& [name, label] = *key.entry;
    final_labels[label] = std::ssize(names);
    label = std::ssize(names);
    names.push_back(name);
  }
  classes_ = std::move(names);
  is_finding_ = false;
  return final_labels;
}

void Labeller::settle_on(std::vector<std::string> classes) {
  classes_ = std::move(classes);
  is_finding_ = false;
  labels_.clear();
  labels_.reserve(classes_.names().size());
  for (const std::string& name : classes_.names()) {
    if (!labels_.try_emplace(name, std::ssize(labels_)).second) {
      fail("the classes of ", quote(column_), " have ", quote(name), " twice");
    }
  }
}

}  // namespace hodcart::detail
