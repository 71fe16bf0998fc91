#include "pipeline.hpp"

#include <atomic>
#include <hodcart/detail/hashing.hpp>

#include "added_tokens.hpp"
#include "decoders.hpp"
#include "model.hpp"
#include "normalizers.hpp"
#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

/// What one thread keeps for one tokenizer.
struct Workspace {
  std::uint64_t owner;
  WordCache cache{};
  Words words{};
  std::array<std::string, 2> normalized{};
};

Workspace& workspace_for(std::uint64_t owner) {
  constexpr std::size_t most = 4;
  thread_local std::vector<std::unique_ptr<Workspace>> recent;
  auto found = std::ranges::find(recent, owner, &Workspace::owner);
  if (found == recent.end()) {
    if (recent.size() == most) recent.pop_back();
    found = recent.insert(recent.end(), std::make_unique<Workspace>(Workspace{owner}));
  }
  std::rotate(recent.begin(), found, found + 1);
  return *recent.front();
}

/// Older files do not name it.
std::string_view model_type(const Setting& model) {
  if (const auto type = model.find("type")) return type->text();
  if (model.find("merges")) return "BPE";
  if (model.find("max_input_chars_per_word")) return "WordPiece";
  return model.find("unk_id") ? "Unigram" : "WordLevel";
}

class JsonPipeline final : public Pipeline {
 public:
  JsonPipeline(const Setting& file, std::uint64_t digest)
      : digest_(digest),
        normalizer_(file.find("normalizer")),
        splitter_(file.find("pre_tokenizer")),
        vocabulary_(file["model"]["vocab"]),
        decoder_(file.find("decoder")),
        size_(std::ssize(vocabulary_.tokens())) {
    if (splitter_.marks_first() && normalizer_.may_remove()) {
      fail_unsupported(
          R"(a "Metaspace" that marks the first word is not supported after a normalizer that )"
          "may remove characters");
    }
    if (model_type(file["model"]) == "BPE") {
      model_ = read_bpe(file["model"], vocabulary_, splitter_.is_byte_level());
    } else {
      if (splitter_.is_byte_level()) refuse_component("pre-tokenizer of WordPiece", "ByteLevel");
      model_ = read_wordpiece(file["model"], vocabulary_);
    }
    if (const auto list = file.find("added_tokens")) add_tokens(*list);
    if (const auto steps = file.find("post_processor")) {
      steps->for_each_step("processors", [&](std::string_view type, const Setting& step) {
        add_to_template(type, step);
      });
    }
  }

  void encode(std::string_view text, const Reading& reading, Ids& ids) const override {
    check_utf8(text);
    Workspace& workspace = workspace_for(serial_);
    const auto takes_special = [&](std::string_view spelling) {
      return reading.takes_special && reading.takes_special(spelling);
    };
    const auto encode_stretch = [&](std::string_view stretch) {
      const std::string_view normal = normalizer_.apply(stretch, workspace.normalized);
      normalized_finder_.split(
          normal, takes_special,
          [&](std::string_view part) {
            const bool is_first = stretch.data() == text.data() && part.data() == normal.data();
            splitter_.split(part, reading.is_first && is_first, workspace.words);
            model_->encode(workspace.words, workspace.cache, ids);
          },
          [&](TokenId id, std::string_view) { ids.push_back(id); });
    };
    raw_finder_.split(text, takes_special, encode_stretch, [&](TokenId id, std::string_view taken) {
      if (reading.marks != nullptr) reading.marks->push_back({taken, ids.size()});
      ids.push_back(id);
    });
    constexpr std::size_t huge = 1U << 20U;
    if (text.size() > huge) {  // A thread should not keep the memory of its longest text.
      const Words words = std::exchange(workspace.words, {});
      const auto normalized = std::exchange(workspace.normalized, {});
    }
  }

  void encode_in_template(std::string_view text, const Reading& reading, Ids& ids) const override {
    ids.insert(ids.end(), before_.begin(), before_.end());
    encode(text, reading, ids);
    ids.insert(ids.end(), after_.begin(), after_.end());
  }

  [[nodiscard]] std::optional<TokenId> last_of_template() const override {
    return after_.empty() ? std::nullopt : std::optional(after_.back());
  }

  [[nodiscard]] std::string decode(std::span<const TokenId> ids,
                                   bool skips_special) const override {
    TokenDecoder::Tokens tokens;
    tokens.reserve(ids.size());
    for (const TokenId id : ids) {
      if (const auto added = added_by_id_.find(id); added != added_by_id_.end()) {
        if (!skips_special || !added->second.token->is_special)
          tokens.push_back(added->second.spelling);
        continue;
      }
      const auto& known = vocabulary_.tokens();
      if (id < 0 || id >= std::ssize(known) || known[id].data() == nullptr)
        fail("no token has the id ", id);
      tokens.emplace_back(known[id]);
    }
    return decoder_.decode(std::move(tokens));
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }

  [[nodiscard]] std::optional<TokenId> id_of(std::string_view token) const override {
    if (const TokenId id = vocabulary_.find(token); id != no_token) return id;
    const auto added = std::ranges::find(added_, token, &AddedToken::content);
    return added == added_.end() ? std::nullopt : std::optional(added->id);
  }

  [[nodiscard]] std::uint64_t digest() const override { return digest_; }

  [[nodiscard]] std::string vocabulary_digest() const override {
    Hasher hasher;
    hasher.add(vocabulary_.tokens());
    for (const AddedToken& token : added_) hasher.add(token.id, token.content);
    return hasher.text();
  }

 private:
  struct Spelled {
    const AddedToken* token;
    std::string spelling;
  };

  void add_tokens(const Setting& list) {
    added_ = read_added_tokens(list, vocabulary_);
    std::array<std::string, 2> buffers;
    for (const AddedToken& token : added_) {
      const std::string_view spelling =
          token.is_normalized ? normalizer_.apply(token.content, buffers) : token.content;
      (token.is_normalized ? normalized_finder_ : raw_finder_).add(spelling, token);
      added_by_id_[token.id] = {&token, std::string(spelling)};
      size_ = std::max<std::int64_t>(size_, token.id + 1);
    }
  }

  void add_to_template(std::string_view type, const Setting& step) {
    Ids before;
    const auto add_ids = [&](const Setting& list, Ids& side) {
      list.for_each([&](const Setting& id) {
        if (id.is_text()) return;  // BERT's and RoBERTa's lists spell the token first.
        side.push_back(id.id());
        size_ = std::max<std::int64_t>(size_, side.back() + 1);
      });
    };
    if (type == "BertProcessing" || type == "RobertaProcessing") {
      add_ids(step["cls"], before);
      add_ids(step["sep"], after_);
    } else if (type == "TemplateProcessing") {
      int texts = 0;
      step["single"].for_each([&](const Setting& piece) {
        if (piece.find("Sequence")) {
          ++texts;
          return;
        }
        add_ids(step["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"],
                texts == 0 ? before : after_);
      });
      if (texts != 1) fail_unsupported("the template has the text ", texts, " times");
    } else if (type != "ByteLevel") {
      refuse_component("post-processor", type);
    }
    before_.insert(before_.begin(), before.begin(), before.end());
  }

  static inline std::atomic<std::uint64_t> made = 0;

  std::uint64_t serial_ = ++made;
  std::uint64_t digest_;
  Normalizer normalizer_;
  Splitter splitter_;
  Vocabulary vocabulary_;
  std::unique_ptr<const WordModel> model_;
  TokenDecoder decoder_;
  std::int64_t size_;
  std::vector<AddedToken> added_;
  boost::unordered_flat_map<TokenId, Spelled> added_by_id_;
  TokenFinder raw_finder_;
  TokenFinder normalized_finder_;
  Ids before_;  // These two are the template.
  Ids after_;
};

}  // namespace

std::shared_ptr<const Pipeline> Pipeline::read(std::string_view json) {
  json = trimmed(json);
  if (json.starts_with("version https://git-lfs"))
    fail_damaged("it is a pointer of Git LFS, and not the file itself");
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  const simdjson::padded_string padded(json);
  if (const auto error = parser.parse(padded).get(root); error != simdjson::SUCCESS) {
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    fail_damaged("a tokenizer is JSON in UTF-8, and this is not: ", simdjson::error_message(error));
  }
  const Setting file(root, "the tokenizer");
  if (const std::string_view type = model_type(file["model"]); type != "BPE" && type != "WordPiece")
    refuse_component("model", type);
  return std::make_shared<JsonPipeline>(file, hash_of(json));
}

}  // namespace hodcart::detail::text
