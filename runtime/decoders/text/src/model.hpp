#pragma once

#include <memory>

#include "vocabulary.hpp"
#include "word_cache.hpp"

namespace hodcart::detail::text {

/// A tokenizer's "model", which turns words into tokens. Its vocabulary must outlive it.
class WordModel {
 public:
  virtual ~WordModel() = default;
  /// Appends the ids of `words.pieces`.
  virtual void encode(Words& words, WordCache& cache, Ids& ids) const = 0;
};

std::unique_ptr<const WordModel> read_bpe(const Setting& model, const Vocabulary& vocabulary,
                                          bool is_byte_level);
std::unique_ptr<const WordModel> read_wordpiece(const Setting& model, const Vocabulary& vocabulary);

}  // namespace hodcart::detail::text
