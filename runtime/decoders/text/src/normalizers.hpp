#pragma once

#include <functional>

#include "setting.hpp"

namespace hodcart::detail::text {

/// The steps of a tokenizer's "normalizer".
class Normalizer {
 public:
  explicit Normalizer(const std::optional<Setting>& setting);

  /// The result is the text itself, or lies in one of the buffers.
  [[nodiscard]] std::string_view apply(std::string_view text,
                                       std::array<std::string, 2>& buffers) const;
  /// Whether a text may lose its first characters.
  [[nodiscard]] bool may_remove() const { return may_remove_; }

 private:
  void add(std::string_view type, const Setting& step);
  void add_bert(const Setting& step);

  std::vector<std::function<void(std::string_view text, std::string& out)>> steps_;
  bool may_remove_ = false;
};

}  // namespace hodcart::detail::text
