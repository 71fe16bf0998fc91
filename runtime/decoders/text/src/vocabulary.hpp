#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "setting.hpp"

namespace hodcart::detail::text {

inline constexpr TokenId no_token = -1;

/// A model's tokens, as tokenizer.json spells them.
class Vocabulary {
 public:
  explicit Vocabulary(const Setting& vocab);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;

  /// `no_token` if there is none.
  [[nodiscard]] TokenId find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? no_token : found->second;
  }
  /// Throws Error, which says what names the token, if there is none.
  [[nodiscard]] TokenId at(std::string_view token, std::string_view naming) const;
  /// By id. An id that no token has gives a null view.
  [[nodiscard]] const std::vector<std::string_view>& tokens() const { return tokens_; }
  [[nodiscard]] std::size_t count() const { return ids_.size(); }
  /// In bytes.
  [[nodiscard]] std::size_t longest() const { return longest_; }

 private:
  std::string letters_;
  boost::unordered_flat_map<std::string_view, TokenId> ids_;
  std::vector<std::string_view> tokens_;
  std::size_t longest_ = 0;
};

}  // namespace hodcart::detail::text
