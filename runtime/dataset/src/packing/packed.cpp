#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/for_each_cpu.hpp>
#include <hodcart/detail/lengths.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_cursor.hpp>
#include <hodcart/detail/token_stream.hpp>

#include "long_documents.hpp"
#include "packing.hpp"

namespace hodcart {
namespace detail {
namespace {

constexpr std::int64_t no_target = -100;
constexpr std::size_t own_fields = 4;

// One loop for all four fields keeps the most cache misses in flight. It leaves the last target.
template <class T>
[[gnu::always_inline]] inline void write_piece_of(const void* __restrict in, std::int64_t count,
                                                  std::int64_t segment,
                                                  std::int64_t* __restrict tokens,
                                                  std::int64_t* __restrict targets,
                                                  std::int64_t* __restrict positions,
                                                  std::int64_t* __restrict segments) {
  // NOLINTBEGIN(bugprone-signed-char-misuse): int8 tokens are numbers.
  const auto write_own = [&](std::int64_t i) __attribute__((always_inline)) {
    tokens[i] = load_at<T>(in, i);
    positions[i] = i;
    segments[i] = segment;
  };
  for (std::int64_t i = 0; i + 1 < count; ++i) {
    write_own(i);
    targets[i] = load_at<T>(in, i + 1);
  }
  write_own(count - 1);
  // NOLINTEND(bugprone-signed-char-misuse)
}

HODCART_FOR_EACH_CPU
void write_piece(TokenView in, std::int64_t count, std::int64_t segment, std::int64_t* tokens,
                 std::int64_t* targets, std::int64_t* positions, std::int64_t* segments) {
  with_token_type(in.dtype, [&]<class T>(T /*type*/) __attribute__((always_inline)) {
    write_piece_of<T>(in.first, count, segment, tokens, targets, positions, segments);
  });
}

/// Writes a row's own four fields, piece by piece.
class PackedRow {
 public:
  explicit PackedRow(Row& row)
      : tokens_(row.uninitialized_span<std::int64_t>(0)),
        targets_(row.uninitialized_span<std::int64_t>(1).data()),
        positions_(row.uninitialized_span<std::int64_t>(2).data()),
        segments_(row.uninitialized_span<std::int64_t>(3).data()) {}

  [[nodiscard]] std::int64_t filled() const { return filled_; }

  /// If the document `goes_on`, the labels have one more.
  void add(TokenView tokens, TokenView labels, std::int64_t count, bool goes_on) {
    write_piece(tokens, count, ++segment_, tokens_.data() + filled_, targets_ + filled_,
                positions_ + filled_, segments_ + filled_);
    if (labels.first != tokens.first) labels.from(1).widen(count - 1, targets_ + filled_);
    std::int64_t& last = targets_[filled_ + count - 1];
    goes_on ? labels.from(count).widen(1, &last) : void(last = no_target);
    filled_ += count;
  }

  void pad(std::int64_t token) {
    const std::int64_t count = std::ssize(tokens_) - filled_;
    std::fill_n(tokens_.data() + filled_, count, token);
    std::fill_n(targets_ + filled_, count, no_target);
    std::fill_n(positions_ + filled_, count, 0);
    std::fill_n(segments_ + filled_, count, 0);
  }

 private:
  std::span<std::int64_t> tokens_;
  std::int64_t* targets_;
  std::int64_t* positions_;
  std::int64_t* segments_;
  std::int64_t filled_ = 0;
  std::int64_t segment_ = 0;
};

/// Whether its first size varies, and no other.
bool has_one_length(const Field& field) {
  return field.extent != Extent::fixed && !field.shape.empty() &&
         std::find(field.shape.begin() + 1, field.shape.end(), -1) == field.shape.end();
}

class Packed final : public BuiltIn<> {
 public:
  Packed(std::shared_ptr<const Dataset> documents, PackOptions options)
      : documents_(std::move(documents)),
        options_(std::move(options)),
        theirs_(documents_->fields()) {
    constexpr std::int64_t longest_row = std::int64_t{1} << 31;
    if (options_.length < 1 || options_.length > longest_row) {
      fail("a packed row has 1 to 2^31 tokens, not ", options_.length);
    }
    if (!documents_->has_lengths() && Schema(theirs_).measured().empty()) {
      fail(
          "packed needs documents whose tokens vary in length, as with_lengths or a table has "
          "them");
    }
    if (options_.too_long != TooLong::cut && options_.packing != Packing::whole)
      fail("the option `too_long` is for Packing::whole");
    choose_fields();
    if (options_.packing == Packing::chop && others_.empty())
      files_ = dynamic_cast<const TokenStream*>(documents_.get());
    if (files_ != nullptr) return;
    BlockCache::update_shared_budget();
    documents_ = measured(std::move(documents_), "packed", options_.tokens);
    document_count_ = documents_->size();
    const WantingLengths all([&] { return BlockLists{checked_blocks(*documents_)}; },
                             /*is_scattered=*/false);
    layout_ = lay_out(*documents_, options_);
  }

  [[nodiscard]] std::int64_t size() const override {
    if (files_ != nullptr) return (files_->token_count() + options_.length - 1) / options_.length;
    expect_size(*documents_, document_count_, "packed");
    return layout_->rows();
  }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] bool is_constant() const override { return documents_->is_constant(); }
  [[nodiscard]] std::string fingerprint() const override {
    return concat(fingerprint_or_size(*documents_),
                  options_.packing == Packing::chop ? ", chopped" : ", whole", " in rows of ",
                  options_.length,
                  options_.too_long == TooLong::cut        ? ""
                  : options_.too_long == TooLong::truncate ? ", truncated"
                                                           : ", without longer ones");
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add("packed", options_.length, options_.packing, options_.padding,
                          options_.tokens, options_.labels, options_.others, options_.too_long,
                          size());
    documents_->add_provenance(provenance);
  }
  void fetch_ahead(std::int64_t index, std::int64_t epoch, Fetching& fetching) const override {
    if (files_ != nullptr) return files_->fetch_tokens(tokens_of(index), fetching);
    layout_->for_each_piece(index, [&](const DocumentPiece& piece) {
      documents_->fetch_ahead(piece.document, epoch, fetching);
    });
  }
  // A row counts to the block of its first document.
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override {
    return blocks_.of(*documents_, size(), [this](std::int64_t row) {
      std::int64_t first = -1;
      layout_->for_each_piece(row, [&](const DocumentPiece& piece) {
        if (first < 0) first = piece.document;
      });
      return first;
    });
  }

 private:
  std::size_t field_with_length(const std::string& name) const {
    const auto found = std::ranges::find(theirs_, name, &Field::name);
    if (found == theirs_.end()) {
      fail("the documents have no field ", quote(name),
           "; the options tokens, labels and others name them");
    }
    if (!has_one_length(*found)) {
      fail("field ", quote(name), " cannot be packed: its first size must vary, and no other");
    }
    return found - theirs_.begin();
  }

  std::size_t token_field(const std::string& name) const {
    const std::size_t field = field_with_length(name);
    if (theirs_[field].shape.size() != 1 || !at::isIntegralType(theirs_[field].dtype, false)) {
      fail("field ", quote(name), " must hold one whole number for each token");
    }
    return field;
  }

  /// The field "labels" if it can hold one for each token, and else that of the tokens.
  [[nodiscard]] std::size_t default_labels() const {
    const auto found = std::ranges::find(theirs_, "labels", &Field::name);
    if (found == theirs_.end()) return tokens_;
    const bool varies = found->extent == Extent::padded || found->extent == theirs_[tokens_].extent;
    const bool holds_tokens = found->shape.size() == 1 && at::isIntegralType(found->dtype, false);
    return varies && holds_tokens ? found - theirs_.begin() : tokens_;
  }

  void choose_fields() {
    tokens_ = token_field(options_.tokens);
    labels_ = options_.labels.empty() ? default_labels() : token_field(options_.labels);
    has_guessed_labels_ = options_.labels.empty() && labels_ != tokens_;
    if (options_.others) {
      for (const std::string& name : *options_.others) others_.push_back(field_with_length(name));
    } else {
      for (std::size_t i = 0; i < theirs_.size(); ++i) {
        const bool is_free = i != tokens_ && (i != labels_ || has_guessed_labels_);
        if (is_free && theirs_[i].extent == Extent::padded)
          others_.push_back(field_with_length(theirs_[i].name));
      }
    }
    for (const char* name : {"tokens", "targets", "positions", "segments"}) {
      fields_.push_back({name, at::kLong, {options_.length}});
    }
    for (const std::size_t other : others_) {
      const Field& field = theirs_[other];
      if (std::ranges::count(fields_, field.name, &Field::name) > 0) {
        fail("a packed row has a field ", quote(field.name),
             " already; leave the documents' out of `others`");
      }
      fields_.emplace_back(Field{field.name, field.dtype, field.shape}).shape[0] = options_.length;
      fields_.back().classes = field.classes;
    }
    routes_.assign(theirs_.size(), unwanted);
    routes_[tokens_] = aside;
    routes_[labels_] = aside;
    for (const std::size_t other : others_) routes_[other] = aside;
  }

  /// For a row that is chopped straight from files.
  [[nodiscard]] LengthRange tokens_of(std::int64_t row) const {
    return {row * options_.length, std::min((row + 1) * options_.length, files_->token_count())};
  }

  void write(Row& row) const override {
    PackedRow out(row);
    if (files_ != nullptr) {
      files_->for_each_piece(tokens_of(row.index()),
                             [&](TokenView tokens, std::int64_t count, bool goes_on) {
                               out.add(tokens, tokens, count, goes_on);
                             });
    } else {
      for (std::size_t i = 0; i < others_.size(); ++i)
        row.tensor(own_fields + i).fill_(theirs_[others_[i]].padding);
      layout_->for_each_piece(row.index(),
                              [&](const DocumentPiece& piece) { add(row, out, piece); });
    }
    out.pad(options_.padding);
  }

  /// A row with the `range` of a document or, if that becomes empty, with all of it.
  Row& read(Row& row, const DocumentPiece& piece, std::optional<LengthRange>& range) const {
    constexpr std::uint64_t document_stream = 48;
    constexpr std::int64_t most_rereads = 3;
    const FillContext& context = RowAccess::context(row);
    const InnerExample document{*documents_, piece.document, row.epoch()};
    // The pieces of a document lie in several rows, and must agree on its random numbers.
    Random random(StreamKey()
                      .child(context.seed)
                      .child(row.epoch())
                      .child(document_stream)
                      .child(piece.document));
    if (Row* in = RowAccess::try_read(row, document, routes_, random, {.range = range})) return *in;
    if (piece.pieces <= most_rereads) {
      range.reset();
      return RowAccess::read(row, document, routes_, random);
    }

    const auto read_whole = [&] {
      const Row& whole = RowAccess::read(row, document, routes_, random);
      for (std::size_t field = 0; field < routes_.size(); ++field) {
        if (routes_[field] == aside) check_length(whole, field, piece.document_length, piece);
      }
      auto block = std::make_shared<ExampleBlock>(schema_);
      block->append(whole);
      return block;
    };
    const std::uint64_t loop = documents_->is_constant() ? 0 : context.id.value;
    const BlockCache::Size size{piece.pieces,
                                piece.document_length * std::int64_t{sizeof(std::int64_t)}};
    const BlockCache::Decoded block =
        long_documents_.get({context.seed, row.epoch(), loop}, piece.document, size, read_whole);
    return RowAccess::write_through(row, *this, theirs_, routes_, [&](Row& in) {
      block->write(0, in, RowSlice{*range, piece.document_length});
    });
  }

  void check_length(const Row& in, std::size_t field, std::int64_t expected,
                    const DocumentPiece& piece) const {
    if (RowAccess::sizes(in, field)[0] == expected) return;
    fail("document ", piece.document, " has the length ", piece.document_length, ", but its field ",
         quote(theirs_[field].name), " has another; `others` lists the fields to pack",
         field == labels_ ? ", and `labels` names that of the targets" : "");
  }

  void add(Row& row, PackedRow& out, const DocumentPiece& piece) const {
    const auto [begin, end] = piece.range;
    const bool goes_on = end < piece.document_length;
    std::optional<LengthRange> range{{begin, goes_on ? end + 1 : end}};
    Row& in = read(row, piece, range);

    const std::int64_t expected = range ? range->end - begin : piece.document_length;
    const std::int64_t first = range ? 0 : begin;
    const auto elements = [&](std::size_t field) {
      const RowField& slot = RowAccess::take(in, field);
      check_length(in, field, expected, piece);
      const std::size_t width = slot.count / expected * c10::elementSize(slot.dtype);
      return std::span(static_cast<const char*>(slot.data) + first * width, (end - begin) * width);
    };
    for (std::size_t i = 0; i < others_.size(); ++i) {
      const std::span<const char> bytes = elements(others_[i]);
      std::ranges::copy(bytes, static_cast<char*>(RowAccess::take(row, own_fields + i).data) +
                                   out.filled() * (bytes.size() / (end - begin)));
    }
    const TokenView tokens{elements(tokens_).data(), theirs_[tokens_].dtype};
    const TokenView labels{elements(labels_).data(), theirs_[labels_].dtype};
    if (has_guessed_labels_) check_labels(tokens, labels, end - begin + (goes_on ? 1 : 0), piece);
    out.add(tokens, labels, end - begin, goes_on);
  }

  // A field of that name may also hold tags, or targets that have been moved by one already.
  void check_labels(TokenView tokens, TokenView labels, std::int64_t count,
                    const DocumentPiece& piece) const {
    std::vector<std::int64_t> both(2 * count);
    tokens.widen(count, both.data());
    labels.widen(count, both.data() + count);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t label = both[count + i];
      if (label == both[i] || label == no_target) continue;
      fail("document ", piece.document, " has the label ", label, " for the token ", both[i],
           ", so its field \"labels\" may not hold the targets; set the option `labels` to "
           "\"labels\" if it does, and to ",
           quote(options_.tokens), " if it does not");
    }
  }

  std::shared_ptr<const Dataset> documents_;
  PackOptions options_;
  std::vector<Field> theirs_;
  std::vector<Field> fields_;
  std::size_t tokens_ = 0;  // These are places in theirs_.
  std::size_t labels_ = 0;
  bool has_guessed_labels_ = false;
  std::vector<std::size_t> others_;
  std::vector<Route> routes_;  // Of theirs_.
  std::shared_ptr<const Schema> schema_ = std::make_shared<const Schema>(theirs_);
  mutable LongDocuments long_documents_;
  const TokenStream* files_ = nullptr;  // They are chopped without a layout.
  std::int64_t document_count_ = 0;
  std::unique_ptr<const RowLayout> layout_;
  RegroupedBlocks blocks_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> packed(std::shared_ptr<const Dataset> documents,
                                const PackOptions& options) {
  detail::refuse_mix(detail::present(documents), "packed");
  return std::make_shared<detail::Packed>(std::move(documents), options);
}

}  // namespace hodcart
