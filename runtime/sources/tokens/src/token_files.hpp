#pragma once

#include <hodcart/detail/token_stream.hpp>
#include <mutex>

#include "token_file.hpp"

namespace hodcart::detail {

class TokenFiles final : public BuiltIn<>, public TokenStream {
 public:
  TokenFiles(const std::vector<std::filesystem::path>& patterns, const TokenFileOptions& options);

  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] std::vector<Field> fields() const override {
    return {{"tokens", at::kLong, {-1}, Extent::padded}};
  }
  [[nodiscard]] bool is_constant() const override { return true; }
  [[nodiscard]] std::vector<File> files() const override;
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  void add_provenance(Provenance& provenance) const override;
  [[nodiscard]] std::string name_of(std::int64_t index) const override;
  [[nodiscard]] bool has_lengths() const override { return true; }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override;

  [[nodiscard]] std::int64_t token_count() const override { return token_starts_.back(); }
  void for_each_piece(LengthRange range, TakeTokens take) const override;
  void fetch_tokens(LengthRange range, Fetching& fetching) const override;
  void fetch_ahead(std::int64_t index, std::int64_t epoch, Fetching& fetching) const override;

 private:
  void write(Row& row) const override;
  bool write_range(Row& row, LengthRange wanted) const override;
  /// Calls `use` with each file that has some of the range, and with that part in its own terms.
  void for_each_part(LengthRange range,
                     c10::function_ref<void(const TokenFile&, LengthRange)> use) const;
  [[nodiscard]] const std::vector<std::int64_t>& document_starts() const;
  [[nodiscard]] std::pair<const TokenFile&, std::int64_t> locate(std::int64_t index) const;

  std::vector<std::unique_ptr<const TokenFile>> files_;
  std::vector<std::int64_t> token_starts_{0};
  FileFingerprint fingerprint_;
  mutable std::once_flag is_counted_;
  mutable std::vector<std::int64_t> document_starts_;
};

}  // namespace hodcart::detail
