#include <hodcart/classes.hpp>

namespace hodcart {

Classes::Classes(std::vector<std::string> names)
    : names_(std::make_shared<const std::vector<std::string>>(std::move(names))) {}

const std::vector<std::string>& Classes::names() const {
  static const std::vector<std::string> none;
  return names_ ? *names_ : none;
}

Classes Classes::if_kept(std::function<bool()> are_kept) const {
  Classes conditional = *this;
  conditional.are_kept_ = std::make_shared<const std::function<bool()>>(
      [before = *this, are_kept = std::move(are_kept)] {
        return before.still_hold() && are_kept();
      });
  return conditional;
}

}  // namespace hodcart
