#pragma once

// Documents of tokens, and rows packed from them. Each function throws Error for a bad argument or
// file.

#include <filesystem>
#include <hodcart/loader.hpp>

namespace hodcart {

struct TokenFileOptions {
  /// The type of a bare file's tokens. Other files say their own.
  std::optional<at::ScalarType> dtype{};
  /// In a file without an index, the token between documents. Without one, the file is one.
  std::optional<std::int64_t> separator{};
  /// Whether the separator is a document's first token, and not its last. By default it is only in
  /// llm.c's files.
  std::optional<bool> separator_begins{};
  /// Says that each file is bare tokens of `dtype` after this many bytes, whatever it looks like.
  std::optional<std::int64_t> header_bytes{};
};

/// The documents of Megatron's, llm.c's, Lit-GPT's, `.npy` and bare files, which are mapped. It has
/// one padded int64 field, "tokens", and lengths. Name a Megatron pair by its `.idx`, its `.bin` or
/// its prefix.
[[nodiscard]] std::shared_ptr<Dataset> token_files(const std::vector<std::filesystem::path>& files,
                                                   const TokenFileOptions& options = {});
/// So that two names in braces are never taken for the ends of one.
[[nodiscard]] inline std::shared_ptr<Dataset> token_files(
    std::initializer_list<std::filesystem::path> files, const TokenFileOptions& options = {}) {
  return token_files(std::vector(files), options);
}

enum class Packing {
  chop,   ///< The documents end to end, cut every `length`. Only the last row is padded.
  whole,  ///< Only documents that are longer than a row are cut.
};

struct PackOptions {
  /// The tokens in a row.
  std::int64_t length = 1024;
  Packing packing = Packing::chop;
  /// What "tokens" holds in padding.
  std::int64_t padding = 0;
  /// The documents' field of whole numbers that holds the tokens.
  std::string tokens = "tokens";
  /// A field that holds, at each token's own place, the token or -100. The targets come from it. By
  /// default it is the documents' padded field "labels" or, if they have none, the tokens.
  std::string labels{};
  /// More fields with an element for each token. By default, all the padded ones.
  std::optional<std::vector<std::string>> others{};
};

/// Rows of documents, with the int64 fields "tokens", "targets", "positions" and "segments", and
/// the others. The documents need lengths.
[[nodiscard]] std::shared_ptr<Dataset> packed(std::shared_ptr<const Dataset> documents,
                                              const PackOptions& options = {});

/// From a batch's "segments", on their device: bool [rows, 1, length, length], true where a token
/// may attend. That is to itself, and to those before it in its document.
[[nodiscard]] at::Tensor attention_mask(const at::Tensor& segments);
/// For attention over the rows laid end to end: as int32, where each document or stretch of padding
/// starts, and then the total.
[[nodiscard]] at::Tensor cumulative_lengths(const at::Tensor& segments);

}  // namespace hodcart
