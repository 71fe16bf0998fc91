#include "vocabulary.hpp"

namespace hodcart::detail::text {

Vocabulary::Vocabulary(const Setting& vocab) {
  std::size_t bytes = 0;
  std::size_t count = 0;
  vocab.for_each_member([&](std::string_view token, const Setting&) {
    bytes += token.size();
    ++count;
  });
  letters_.reserve(bytes);  // The views below need it never to move.
  ids_.reserve(count);
  tokens_.reserve(count);
  vocab.for_each_member([&](std::string_view token, const Setting& setting) {
    const TokenId id = setting.id();
    letters_ += token;
    const auto kept = std::string_view(letters_).substr(letters_.size() - token.size());
    if (id >= std::ssize(tokens_)) tokens_.resize(id + 1);
    if (tokens_[id].data() != nullptr || !ids_.emplace(kept, id).second)
      fail_damaged("the vocabulary has the token ", quote(token), " or its id ", id, " twice");
    tokens_[id] = kept;
    longest_ = std::max(longest_, token.size());
  });
}

TokenId Vocabulary::at(std::string_view token, std::string_view naming) const {
  const TokenId id = find(token);
  if (id == no_token)
    fail_damaged(naming, " needs the token ", quote(token), ", which the vocabulary lacks");
  return id;
}

}  // namespace hodcart::detail::text
