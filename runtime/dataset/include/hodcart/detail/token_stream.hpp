#pragma once

#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/token_view.hpp>

namespace hodcart::detail {

/// Documents whose tokens lie end to end, so that `packed` can chop them without an index.
class TokenStream {
 public:
  using TakeTokens = c10::function_ref<void(TokenView tokens, std::int64_t count, bool goes_on)>;

  [[nodiscard]] virtual std::int64_t token_count() const = 0;
  /// Gives `take` each document's tokens within the range, and whether it goes on after them.
  virtual void for_each_piece(LengthRange range, TakeTokens take) const = 0;
  virtual void fetch_tokens(LengthRange range, Fetching& fetching) const = 0;

 protected:
  ~TokenStream() = default;
};

}  // namespace hodcart::detail
