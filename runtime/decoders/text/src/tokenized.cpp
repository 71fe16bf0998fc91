#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/token_view.hpp>
#include <hodcart/maps.hpp>

#include "chat_fields.hpp"
#include "pipeline.hpp"

namespace hodcart {
namespace detail::text {
namespace {

/// Stored tokens are computed again when this changes, as it must with unicode_table.inc.
constexpr std::string_view encoding_version = "tokens 2";
constexpr std::int64_t no_label = -100;

Field narrow_tokens(const Tokenizer& tokenizer, Extent extent) {
  return {"tokens", tokenizer.size() <= 0x10000 ? at::kUInt16 : at::kInt, {-1}, extent};
}

void write_tokens(const std::vector<std::int32_t>& ids, Row& out) {
  out.resize(0, {std::ssize(ids)});
  if (RowAccess::fields(out)[0].dtype == at::kInt) {
    std::ranges::copy(ids, out.uninitialized_span<std::int32_t>(0).data());
  } else {
    std::ranges::copy(ids, out.uninitialized_span<std::uint16_t>(0).data());
  }
}

/// `with_fields`, with the new fields first, and without those that they are made from.
std::shared_ptr<Dataset> with_fields_in_place_of(const std::vector<std::string>& sources,
                                                 const std::shared_ptr<const Dataset>& dataset,
                                                 const std::vector<Field>& made,
                                                 std::function<void(const Example&, Row&)> write,
                                                 const std::string& version) {
  std::vector<std::string> names(made.size());
  std::ranges::transform(made, names.begin(), &Field::name);
  for (const Field& field : dataset->fields()) {
    if (std::ranges::count(names, field.name) + std::ranges::count(sources, field.name) == 0)
      names.push_back(field.name);
  }
  const MapOptions options{.version = concat(encoding_version, " ", version), .is_constant = true};
  return select_fields(with_fields(dataset, made, std::move(write), options), names);
}

/// Stored tokens as int64, and a stored mask as labels.
class WideTokens final : public BuiltIn<DatasetWrapper> {
 public:
  WideTokens(std::shared_ptr<const Dataset> stored, bool has_labels, std::string vocabulary)
      : BuiltIn(std::move(stored)),
        fields_(inner().fields()),
        has_labels_(has_labels),
        vocabulary_(std::move(vocabulary)) {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const bool is_own = i == 0 || (i == 1 && has_labels);
      routes_.push_back(is_own ? aside : static_cast<Route>(i));
      if (is_own) fields_[i].dtype = at::kLong;
    }
    if (has_labels) fields_[1].padding = no_label;
  }

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] bool is_constant() const override { return true; }
  [[nodiscard]] bool may_outgrow_lengths() const override { return false; }
  [[nodiscard]] std::string fingerprint() const override {
    return concat(fingerprint_or_size(inner()), ", as tokens of ", vocabulary_);
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add("wide tokens");
    inner().add_provenance(provenance);
  }

 private:
  void write(Row& row) const override { widen(row, std::nullopt); }
  bool write_range(Row& row, LengthRange range) const override { return widen(row, range); }

  bool widen(Row& row, std::optional<LengthRange> range) const {
    Row* in = RowAccess::try_read(row, {inner(), row.index(), row.epoch()}, routes_, row.random(),
                                  {.range = range});
    if (in == nullptr) return false;
    const RowField& narrow = RowAccess::take(*in, 0);
    const auto count = static_cast<std::int64_t>(narrow.count);
    row.resize(0, {count});
    const std::span<std::int64_t> tokens = row.uninitialized_span<std::int64_t>(0);
    TokenView{narrow.data, narrow.dtype}.widen(count, tokens.data());
    if (!has_labels_) return true;
    row.resize(1, {count});
    std::ranges::transform(tokens, in->span<std::uint8_t>(1),
                           row.uninitialized_span<std::int64_t>(1).data(),
                           [](std::int64_t token, std::uint8_t is_answer) {
                             return is_answer != 0 ? token : no_label;
                           });
    return true;
  }

  std::vector<Field> fields_;
  std::vector<Route> routes_;
  bool has_labels_;
  std::string vocabulary_;
};

void write_chat(const ChatEncoder& encoder, const ChatFields& fields, const Example& in, Row& out) {
  std::vector<std::string> joined;
  const EncodedChat chat = encoder.encode(fields.read(in, joined), /*is_prompt=*/false);
  if (chat.answers.empty()) fail_damaged("the chat has no message of the assistant's to learn");
  write_tokens(chat.ids, out);
  out.resize(1, {std::ssize(chat.ids)});
  const std::span<std::uint8_t> mask = out.span<std::uint8_t>(1);
  for (const auto& [begin, end] : chat.answers)
    std::ranges::fill(mask.subspan(begin, end - begin), 1);
}

}  // namespace
}  // namespace detail::text

std::shared_ptr<Dataset> detail::with_narrow_tokens(const std::shared_ptr<const Dataset>& dataset,
                                                    const std::string& field,
                                                    const Tokenizer& tokenizer,
                                                    const std::optional<std::string>& end_token,
                                                    Extent extent) {
  text::text_field_among(present(dataset), {field}, /*is_list=*/false);
  std::optional<std::int32_t> end = tokenizer.end_token();
  if (end_token) {
    end = end_token->empty() ? std::nullopt : tokenizer.id_of(*end_token);
    if (!end && !end_token->empty()) fail("the tokenizer lacks the end token ", quote(*end_token));
  }
  if (end == tokenizer.pipeline().last_of_template()) end.reset();
  return text::with_fields_in_place_of(
      {field}, dataset, {text::narrow_tokens(tokenizer, extent)},
      [field, tokenizer, end](const Example& in, Row& out) {
        std::vector<std::int32_t> ids = tokenizer.encode(in.text(field));
        if (end) ids.push_back(*end);
        text::write_tokens(ids, out);
      },
      Hasher().add(tokenizer.pipeline().digest(), field, end).text());
}

std::shared_ptr<Dataset> tokenized(const std::shared_ptr<const Dataset>& dataset,
                                   const std::string& field, const Tokenizer& tokenizer,
                                   const TokenizeOptions& options) {
  const PassOptions pass{options.cache,   options.version,  options.on_error, options.max_skipped,
                         options.on_skip, options.progress, options.workers};
  return std::make_shared<detail::text::WideTokens>(
      cached(
          detail::with_narrow_tokens(dataset, field, tokenizer, options.end_token, Extent::padded),
          pass),
      /*has_labels=*/false, tokenizer.pipeline().vocabulary_digest());
}

std::shared_ptr<Dataset> tokenized_chats(const std::shared_ptr<const Dataset>& dataset,
                                         const std::string& field, const Tokenizer& tokenizer,
                                         const ChatFormat& format, const PassOptions& options) {
  namespace text = detail::text;
  const text::ChatEncoder encoder(tokenizer, format);
  const text::ChatFields fields(detail::present(dataset), field);
  const auto narrow = text::with_fields_in_place_of(
      fields.names(), dataset,
      {text::narrow_tokens(tokenizer, Extent::padded), {"labels", at::kByte, {-1}, Extent::padded}},
      [encoder, fields](const Example& in, Row& out) {
        text::write_chat(encoder, fields, in, out);
      },
      detail::Hasher().add(tokenizer.pipeline().digest(), field, encoder.digest()).text());
  return std::make_shared<text::WideTokens>(
      cached(narrow, options), /*has_labels=*/true,
      tokenizer.pipeline().vocabulary_digest() + " in the format " + encoder.digest());
}

}  // namespace hodcart
