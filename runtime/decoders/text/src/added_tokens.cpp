#include "added_tokens.hpp"

#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

std::uint64_t edge_of(std::uint32_t node, char byte) {
  return std::uint64_t{node} << 8U | static_cast<std::uint8_t>(byte);
}

bool stands_alone(std::string_view before, std::string_view after) {
  const Unicode& unicode = Unicode::table();
  return (before.empty() || !unicode.has(code_of(last_character(before)), word_character)) &&
         (after.empty() || !unicode.has(code_of(after), word_character));
}

}  // namespace

std::vector<AddedToken> read_added_tokens(const Setting& list, const Vocabulary& vocabulary) {
  constexpr std::size_t longest = 1024;  // Finding them takes up to that many steps for each byte.
  std::vector<AddedToken> tokens;
  boost::unordered_flat_map<std::string_view, std::size_t> offsets;
  auto next_id = static_cast<TokenId>(vocabulary.count());
  list.for_each([&](const Setting& entry) {
    const std::string_view content = entry["content"].text();
    if (content.empty()) return;
    if (content.size() > longest) fail_unsupported("an added token has over ", longest, " bytes");
    const auto [offset, is_new] = offsets.emplace(content, tokens.size());
    if (is_new) {
      // Hugging Face counts on from the vocabulary, whatever id the file gives.
      const TokenId known = vocabulary.find(content);
      tokens.push_back({std::string(content), known == no_token ? next_id++ : known});
    }
    AddedToken& token = tokens[offset->second];
    token.is_special = entry.flag("special", false);
    token.is_single_word = entry.flag("single_word", false);
    token.strips_left = entry.flag("lstrip", false);
    token.strips_right = entry.flag("rstrip", false);
    token.is_normalized = entry.flag("normalized", !token.is_special);
  });
  return tokens;
}

void TokenFinder::add(std::string_view spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  if (!std::exchange(is_first_byte_[static_cast<std::uint8_t>(spelling[0])], true))
    first_bytes_ += spelling[0];
  std::uint32_t node = 0;
  for (const char byte : spelling) {
    const auto [edge, is_new] = edges_.emplace(edge_of(node, byte), ends_.size());
    if (is_new) ends_.push_back(nullptr);
    node = edge->second;
  }
  if (ends_[node] == nullptr) ends_[node] = &token;
}

std::pair<const AddedToken*, std::size_t> TokenFinder::longest_at(std::string_view text) const {
  std::pair<const AddedToken*, std::size_t> longest{nullptr, 0};
  std::uint32_t node = 0;
  for (std::size_t size = 1; size <= text.size(); ++size) {
    const auto edge = edges_.find(edge_of(node, text[size - 1]));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (ends_[node] != nullptr) longest = {ends_[node], size};
  }
  return longest;
}

std::size_t TokenFinder::next_start(std::string_view text, std::size_t offset) const {
  if (first_bytes_.empty()) return text.size();
  if (first_bytes_.size() == 1) return text.find(first_bytes_[0], offset);
  while (offset < text.size() && !is_first_byte_[static_cast<std::uint8_t>(text[offset])]) ++offset;
  return offset;
}

void TokenFinder::split(std::string_view text, TakesSpecial takes_special,
                        c10::function_ref<void(std::string_view)> on_text,
                        c10::function_ref<void(TokenId, std::string_view)> on_token) const {
  std::size_t done = 0;
  for (std::size_t offset = 0; (offset = next_start(text, offset)) < text.size();) {
    const auto [token, size] = longest_at(text.substr(offset));
    std::size_t start = std::exchange(offset, offset + std::max<std::size_t>(size, 1));
    if (token == nullptr || (token->is_special && !takes_special(text.substr(start, size))) ||
        (token->is_single_word && !stands_alone(text.substr(0, start), text.substr(offset)))) {
      continue;
    }
    if (start > done) {
      const std::string_view before = text.substr(done, start - done);
      const auto kept = token->strips_left ? without_trailing(before, is_white_space) : before;
      if (!kept.empty()) on_text(kept);
      start = done + kept.size();
    }
    const std::string_view after = text.substr(std::max(offset, done));
    done =
        token->strips_right ? text.size() - without_leading(after, is_white_space).size() : offset;
    on_token(token->id, text.substr(start, done - start));
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace hodcart::detail::text
