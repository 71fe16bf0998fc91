#pragma once

#include <string>
#include <vector>

namespace hodcart::detail {

/// What "a-{08..11}.tar", "{a,b}.tar" and "a.tar::b.tar" stand for, in that order. It looks at no
/// file. Throws Error for over a million.
std::vector<std::string> expand_lists(const std::string& pattern);

}  // namespace hodcart::detail
