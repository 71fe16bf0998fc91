#pragma once

#include <functional>

#include "setting.hpp"

namespace hodcart::detail::text {

/// The steps of a tokenizer's "decoder".
class TokenDecoder {
 public:
  using Tokens = std::vector<std::string>;

  explicit TokenDecoder(const std::optional<Setting>& setting);

  [[nodiscard]] std::string decode(Tokens tokens) const;

 private:
  void add(std::string_view type, const Setting& step);

  std::vector<std::function<void(Tokens&)>> steps_;
};

}  // namespace hodcart::detail::text
