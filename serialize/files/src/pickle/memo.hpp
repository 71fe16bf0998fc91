#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "io/input.hpp"
#include "pickle/opcodes.hpp"

namespace hodcart::detail {

/// The values that a pickle may refer to again. Python offers nearly every value, and asks for few.
class PickleMemo {
 public:
  /// Every byte that looks like LONG_BINGET is taken for one, which can only keep too much. Where a
  /// pickle in a file ends is not known, so all of that is kept.
  explicit PickleMemo(Input& input) : keeps_all_(input.is_file()) {
    if (keeps_all_) return;
    const std::string_view bytes = input.peek(input.left());
    is_asked_for_.resize(input.size() + 2);
    for (std::size_t next = 0;
         (next = bytes.find(static_cast<char>(Op::long_binget), next) + 1) != 0;) {
      std::uint32_t index = 0;
      bytes.copy(reinterpret_cast<char*>(&index), sizeof(index), next);
      if (index < is_asked_for_.size()) is_asked_for_[index] = true;
    }
  }

  [[nodiscard]] std::size_t next_index() const { return next_index_; }

  /// Where to put that entry, or null if nothing will ask for it. `index` is at most the input's
  /// size plus 1.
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
    return keeps_all_ || index < reach_of_binget || is_asked_for_[index];
  }

  bool keeps_all_;
  std::vector<bool> is_asked_for_;
  std::size_t next_index_ = 0;
  boost::unordered_flat_map<std::size_t, Value> entries_;
};

}  // namespace hodcart::detail
