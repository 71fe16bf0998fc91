#pragma once

// Documents of tokens, from files. Throws Error for a bad argument or file.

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
/// its prefix. The paths are as for `find_files`.
[[nodiscard]] std::shared_ptr<Dataset> token_files(const std::vector<std::filesystem::path>& files,
                                                   const TokenFileOptions& options = {});
/// So that two names in braces are never taken for the ends of one.
[[nodiscard]] inline std::shared_ptr<Dataset> token_files(
    std::initializer_list<std::filesystem::path> files, const TokenFileOptions& options = {}) {
  return token_files(std::vector(files), options);
}

}  // namespace hodcart
