#pragma once

#include <mutex>

#include "token_file.hpp"

namespace hodcart::detail {

class TokenFiles final : public BuiltInDataset {
 public:
  using TakeTokens = c10::function_ref<void(TokenView tokens, std::int64_t count, bool goes_on)>;

  TokenFiles(const std::vector<std::filesystem::path>& paths, const TokenFileOptions& options);

  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] std::vector<Field> fields() const override {
    return {{"tokens", at::kLong, {-1}, Extent::padded}};
  }
  [[nodiscard]] bool is_constant() const override { return true; }
  [[nodiscard]] std::string fingerprint() const override {
    MappedFile::recheck_all();  // A loop is starting.
    return fingerprint_.text();
  }
  [[nodiscard]] std::string name_of(std::int64_t index) const override;
  [[nodiscard]] bool has_lengths() const override { return true; }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override;
  bool fill_range(Row& row, std::int64_t begin, std::int64_t end) const override;

  /// All the files' tokens, end to end. These two need no index of the documents.
  [[nodiscard]] std::int64_t token_count() const { return token_starts_.back(); }
  void for_each_piece(LengthRange range, TakeTokens take) const;

 private:
  void write(Row& row) const override;
  [[nodiscard]] const std::vector<std::int64_t>& document_starts() const;
  [[nodiscard]] std::pair<const TokenFile&, std::int64_t> locate(std::int64_t index) const;

  std::vector<std::unique_ptr<const TokenFile>> files_;
  std::vector<std::int64_t> token_starts_{0};
  FileFingerprint fingerprint_;
  mutable std::once_flag is_counted_;
  mutable std::vector<std::int64_t> document_starts_;
};

}  // namespace hodcart::detail
