#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/value.hpp>

#include "pickle/opcodes.hpp"

namespace hodcart::detail {

/// The values that a pickle may refer to again. Python offers nearly every value, and asks for few.
class PickleMemo {
 public:
  /// Keeps every entry, for a pickle whose end is not known.
  PickleMemo() = default;
  /// Every byte of the pickle that looks like LONG_BINGET is taken for one, which can only keep too
  /// much.
  explicit PickleMemo(std::string_view bytes) : is_asked_for_(bytes.size()) {
    for (std::size_t next = 0;
         (next = bytes.find(static_cast<char>(Op::long_binget), next) + 1) != 0;) {
      std::uint32_t index = 0;
      bytes.copy(reinterpret_cast<char*>(&index), sizeof(index), next);
      if (index < is_asked_for_.size()) is_asked_for_[index] = true;
    }
  }

  [[nodiscard]] std::size_t next_index() const { return next_index_; }

  /// Where to put that entry, or null if nothing will ask for it.
  Value* offer(std::size_t index) {
    next_index_ = std::max(next_index_, index + 1);
    return keeps(index) ? &entries_[index] : nullptr;
  }
  [[nodiscard]] const Value* find(std::size_t index) const {
    const auto found = entries_.find(index);
    return found == entries_.end() ? nullptr : &found->second;
  }

 private:
  [[nodiscard]] bool keeps(std::size_t index) const {
    constexpr std::size_t reach_of_binget = 256;
    return index < reach_of_binget || index >= is_asked_for_.size() || is_asked_for_[index];
  }

  std::vector<bool> is_asked_for_;
  std::size_t next_index_ = 0;
  boost::unordered_flat_map<std::size_t, Value> entries_;
};

}  // namespace hodcart::detail
