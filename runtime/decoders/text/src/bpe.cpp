#include <fmt/format.h>

#include <bitset>

#include "merges.hpp"
#include "model.hpp"
#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

std::vector<Merges::Pair> read_pairs(const Setting& merges) {
  std::vector<Merges::Pair> pairs;
  merges.for_each([&](const Setting& merge) {
    std::array<std::string_view, 2> parts;
    std::size_t count = 0;
    if (merge.is_text()) {  // Older files have a space between the two.
      const std::string_view line = merge.text();
      if (line.starts_with("#version")) return;
      count = std::ranges::count(line, ' ') + 1;
      parts = {line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1)};
    } else {
      merge.for_each([&](const Setting& part) {
        parts[count % 2] = part.text();
        ++count;
      });
    }
    if (count != 2 || parts[0].empty() || parts[1].empty())
      fail_damaged("merge ", pairs.size(), " is not two tokens");
    pairs.emplace_back(parts[0], parts[1]);
  });
  return pairs;
}

class Bpe final : public WordModel {
 public:
  Bpe(const Setting& model, const std::vector<Merges::Pair>& pairs, const Vocabulary& vocabulary,
      bool is_byte_level)
      : vocabulary_(vocabulary),
        merges_(pairs, vocabulary),
        is_byte_level_(is_byte_level),
        fuses_unknown_(model.flag("fuse_unk", false)),
        prefers_whole_words_(model.flag("ignore_merges", false)) {
    const std::string_view unknown = model.text("unk_token", "");
    if (!unknown.empty()) unknown_ = vocabulary.at(unknown, "unk_token");
    const bool falls_back = model.flag("byte_fallback", false);
    for (std::size_t byte = 0; byte < 256; ++byte) {
      is_byte_level ? append_character(character_for_byte(byte), spellings_[byte])
                    : spellings_[byte].push_back(static_cast<char>(byte));
      symbols_[byte] = vocabulary.find(spellings_[byte]);
      fallbacks_[byte] = falls_back ? vocabulary.find(fmt::format("<0x{:02X}>", byte)) : no_token;
    }
    find_joints(pairs, unknown);
  }

  void encode(Words& words, WordCache& cache, Ids& ids) const override {
    cache.encode(words.pieces, /*kind=*/false, ids, [&](std::string_view word) {
      const TokenId whole = prefers_whole_words_ ? find_whole(word) : no_token;
      if (whole != no_token) return ids.push_back(whole);
      if (word.size() <= WordCache::longest_word) return merge(word, ids);
      cut(word, words.next);
      cache.encode(words.next, /*kind=*/prefers_whole_words_, ids,
                   [&](std::string_view part) { merge(part, ids); });
    });
  }

 private:
  static constexpr int joint_bits = 20;

  /// For two neighbours: bytes or, in a model that is not byte-level, characters.
  static std::size_t joint_of(char32_t left, char32_t right) {
    return ((left * 0x9E3779B1U >> (32 - joint_bits)) ^ right) % (1U << joint_bits);
  }

  // No token can form across two neighbours that no merge joins, so a word may be cut there. That
  // holds only where symbols stand for themselves, and not for characters that the model lacks.
  void find_joints(const std::vector<Merges::Pair>& pairs, std::string_view unknown) {
    const auto is_stand_in = [&](std::string_view token) {
      return token == unknown || (token.size() == 6 && token.starts_with("<0x"));
    };
    const auto symbol = [&](std::string_view character) -> char32_t {
      return is_byte_level_ ? byte_for_character(code_of(character)) : code_of(character);
    };
    for (const auto& [left, right] : pairs) {
      if (is_stand_in(left) || is_stand_in(right)) joints_.set();
      joints_.set(joint_of(symbol(last_character(left)), symbol(first_character(right))));
    }
    for (char32_t byte = 0; byte < 256; ++byte) {
      if (symbols_[byte] != no_token) continue;
      if (is_byte_level_) {
        for (char32_t other = 0; other < 256; ++other)
          joints_.set(joint_of(byte, other)).set(joint_of(other, byte));
      } else if (fallbacks_[byte] == no_token) {
        joints_.set();
      }
    }
  }

  void cut(std::string_view word, Pieces& parts) const {
    parts.clear();
    const char* start = word.data();
    const char* end = start + word.size();
    const char* cursor = start;
    const auto next = [&]() -> char32_t {
      return is_byte_level_ ? static_cast<std::uint8_t>(*cursor++) : next_character(cursor);
    };
    char32_t left = next();
    while (cursor < end) {
      const char* joint = cursor;
      const char32_t right = next();
      if (!joints_[joint_of(std::exchange(left, right), right)])
        parts.emplace_back(std::exchange(start, joint), joint);
    }
    parts.emplace_back(start, end);
  }

  [[nodiscard]] TokenId find_whole(std::string_view word) const {
    if (word.size() > vocabulary_.longest()) return no_token;
    std::string spelling;
    for (const char byte : word) spelling += spellings_[static_cast<std::uint8_t>(byte)];
    return vocabulary_.find(spelling);
  }

  void merge(std::string_view word, Ids& ids) const {
    const std::size_t first = ids.size();
    bool owes_unknown = false;
    while (!word.empty()) {
      const auto lead = static_cast<std::uint8_t>(word[0]);
      const bool is_one_byte = is_byte_level_ || lead < 0x80;
      const std::string_view symbol = is_one_byte ? spellings_[lead] : first_character(word);
      word.remove_prefix(is_one_byte ? 1 : symbol.size());
      const TokenId id = is_one_byte ? symbols_[lead] : vocabulary_.find(symbol);
      if (id != no_token) {
        if (std::exchange(owes_unknown, false)) ids.push_back(unknown_);
        ids.push_back(id);
      } else if (!fall_back(symbol, ids) && unknown_ != no_token) {
        if (std::exchange(owes_unknown, true) && !fuses_unknown_) ids.push_back(unknown_);
      }
    }
    if (owes_unknown) ids.push_back(unknown_);
    merges_.apply(ids, first);
  }

  bool fall_back(std::string_view symbol, Ids& ids) const {
    const auto token_for = [&](char byte) { return fallbacks_[static_cast<std::uint8_t>(byte)]; };
    if (std::ranges::count(symbol, no_token, token_for) > 0) return false;
    std::ranges::transform(symbol, std::back_inserter(ids), token_for);
    return true;
  }

  const Vocabulary& vocabulary_;
  Merges merges_;
  bool is_byte_level_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
  TokenId unknown_ = no_token;
  std::array<std::string, 256> spellings_;  // These three are by byte.
  std::array<TokenId, 256> symbols_{};
  std::array<TokenId, 256> fallbacks_{};
  std::bitset<1U << joint_bits> joints_;
};

}  // namespace

std::unique_ptr<const WordModel> read_bpe(const Setting& model, const Vocabulary& vocabulary,
                                          bool is_byte_level) {
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.text(affix, "").empty()) refuse_component("BPE setting", affix);
  }
  if (const auto dropout = model.find("dropout"); dropout && dropout->number() != 0)
    refuse_component("BPE setting", "dropout");
  return std::make_unique<Bpe>(model, read_pairs(model["merges"]), vocabulary, is_byte_level);
}

}  // namespace hodcart::detail::text
