#include "model.hpp"
#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

class WordPiece final : public WordModel {
 public:
  WordPiece(const Setting& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(vocabulary.at(model["unk_token"].text(), "unk_token")),
        prefix_(model["continuing_subword_prefix"].text()),
        most_characters_(model["max_input_chars_per_word"].count()) {}

  void encode(Words& words, WordCache& cache, Ids& ids) const override {
    cache.encode(words.pieces, /*kind=*/false, ids, [&](std::string_view word) {
      const std::size_t first = ids.size();
      if (append_pieces(word, ids)) return;
      ids.resize(first);
      ids.push_back(unknown_);
    });
  }

 private:
  /// Takes the longest token each time. It is false if the word cannot be made so.
  bool append_pieces(std::string_view word, Ids& ids) const {
    if (word.size() - std::ranges::count_if(word, is_continuation) > most_characters_) return false;
    std::string candidate;
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      std::size_t size = std::min(word.size(), vocabulary_.longest());
      candidate.assign(prefix).append(word.substr(0, size));
      TokenId id = no_token;
      for (; size > 0; --size) {
        id = vocabulary_.find({candidate.data(), prefix.size() + size});
        if (id != no_token) break;
      }
      if (id == no_token) return false;
      ids.push_back(id);
      word.remove_prefix(size);
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  TokenId unknown_;
  std::string prefix_;
  std::size_t most_characters_;
};

}  // namespace

std::unique_ptr<const WordModel> read_wordpiece(const Setting& model,
                                                const Vocabulary& vocabulary) {
  return std::make_unique<WordPiece>(model, vocabulary);
}

}  // namespace hodcart::detail::text
