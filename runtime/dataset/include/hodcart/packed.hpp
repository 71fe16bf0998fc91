#pragma once

// Rows that are packed from documents of tokens. Each function throws Error for a bad argument.

#include <hodcart/dataset.hpp>

namespace hodcart {

enum class Packing {
  chop,   ///< The documents end to end, cut every `length`. Only the last row is padded.
  whole,  ///< Only documents that are longer than a row are cut.
};

/// What `Packing::whole` does with a document that is longer than a row.
enum class TooLong {
  cut,       ///< It goes on in other rows.
  truncate,  ///< Only its beginning is kept.
  drop,
};

struct PackOptions {
  /// The tokens in a row.
  std::int64_t length = 1024;
  Packing packing = Packing::chop;
  /// What "tokens" holds in padding.
  std::int64_t padding = 0;
  /// The documents' field of whole numbers that holds the tokens.
  std::string tokens = "tokens";
  /// A field that holds, for each token, that token or -100. The targets come from it. By
  /// default it is the documents' padded field "labels" or, if they have none, the tokens.
  std::string labels{};
  /// More fields with an element for each token. By default, all the padded ones.
  std::optional<std::vector<std::string>> others{};
  TooLong too_long = TooLong::cut;
};

/// Rows of documents, with the int64 fields "tokens", "targets", "positions" and "segments", and
/// the others. Documents without lengths are read once to find them.
[[nodiscard]] std::shared_ptr<Dataset> packed(std::shared_ptr<const Dataset> documents,
                                              const PackOptions& options = {});

/// From a batch's "segments", on their device: bool [rows, 1, length, length], true where a token
/// may attend. That is to itself, and to those before it in its document.
[[nodiscard]] at::Tensor attention_mask(const at::Tensor& segments);
/// For attention over the rows laid end to end: as int32, where each document or stretch of padding
/// starts, and then the total.
[[nodiscard]] at::Tensor cumulative_lengths(const at::Tensor& segments);

}  // namespace hodcart
