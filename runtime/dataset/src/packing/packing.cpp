#include "packing.hpp"

#include <deque>
#include <hodcart/detail/describe.hpp>
#include <map>

namespace hodcart::detail {
namespace {

constexpr std::int64_t most_tokens = std::int64_t{1} << 62;

std::int64_t length_of(const Dataset& documents, std::int64_t index, std::int64_t before) {
  const std::int64_t length = documents.length(index, 0);
  if (length < 0 || length > most_tokens - before)
    fail("document ", index, " has the length ", length);
  return length;
}

class ChoppedLayout final : public RowLayout {
 public:
  ChoppedLayout(const Dataset& documents, std::int64_t row_length) : row_length_(row_length) {
    const std::int64_t size = documents.size();
    starts_.reserve(size + 1);
    for (std::int64_t i = 0; i < size; ++i) {
      starts_.push_back(starts_.back() + length_of(documents, i, starts_.back()));
    }
  }

  [[nodiscard]] std::int64_t rows() const override {
    return (starts_.back() + row_length_ - 1) / row_length_;
  }

  void for_each_piece(std::int64_t row,
                      c10::function_ref<void(const DocumentPiece&)> take) const override {
    const std::int64_t begin = row * row_length_;
    const std::int64_t end = std::min(begin + row_length_, starts_.back());
    for (auto start = std::ranges::upper_bound(starts_, begin) - 1; *start < end; ++start) {
      if (start[1] == *start) continue;
      take({start - starts_.begin(),
            {std::max(begin, *start) - *start, std::min(end, start[1]) - *start},
            start[1] - *start,
            (start[1] - 1) / row_length_ - *start / row_length_ + 1});
    }
  }

 private:
  std::int64_t row_length_;
  std::vector<std::int64_t> starts_{0};
};

/// A long document gives full rows, and a tail. The tails, which are all of a short document, share
/// rows: the longest first, each where it leaves the least room. The two kinds of row alternate.
/// Its tables are deques, which grow without a copy.
class WholeLayout final : public RowLayout {
 public:
  WholeLayout(const Dataset& documents, std::int64_t row_length, TooLong too_long)
      : documents_(documents), row_length_(row_length), too_long_(too_long) {
    constexpr std::int64_t window =
        16384;  // Fewer leave more padding, and more are slower to sort.
    const std::int64_t size = documents.size();
    std::vector<Tail> tails;
    std::int64_t shortened = 0;
    for (std::int64_t i = 0, tokens = 0; i < size; ++i) {
      const std::int64_t whole = length_of(documents, i, tokens);
      const std::int64_t length = kept_of(whole);
      if (length < whole) ++shortened;
      tokens += length;
      if (length >= row_length)
        long_documents_.push_back({i, std::exchange(full_rows_, full_rows_ + length / row_length)});
      if (length % row_length != 0) tails.push_back({i, length % row_length});
      if (std::ssize(tails) == window || i + 1 == size) share_rows(std::exchange(tails, {}));
    }
    if (shortened == 0) return;
    log_line("packed has ", too_long == TooLong::drop ? "dropped " : "truncated ", shortened,
             " of ", size, " documents, which are longer than ", row_length, " tokens");
  }

  [[nodiscard]] std::int64_t rows() const override {
    return full_rows_ + std::ssize(row_starts_) - 1;
  }

  void for_each_piece(std::int64_t row,
                      c10::function_ref<void(const DocumentPiece&)> take) const override {
    const auto full_before = [&](std::int64_t place) {
      return static_cast<std::int64_t>(static_cast<__uint128_t>(place) * full_rows_ / rows());
    };
    const std::int64_t full = full_before(row);
    if (full_before(row + 1) > full) {
      const auto [document, first_row] =
          *--std::ranges::upper_bound(long_documents_, full, {}, &LongDocument::first_row);
      const std::int64_t begin = (full - first_row) * row_length_;
      const std::int64_t length = length_of(documents_, document, 0);
      if (kept_of(length) < begin + row_length_) refuse_changed(document);
      return take({document, {begin, begin + row_length_}, length, pieces_of(length)});
    }
    std::int64_t room = row_length_;
    for (std::int64_t i = row_starts_[row - full]; i < row_starts_[row - full + 1]; ++i) {
      const std::int64_t length = length_of(documents_, members_[i], 0);
      const std::int64_t tail = kept_of(length) % row_length_;
      room -= tail;
      if (tail == 0 || room < 0) refuse_changed(members_[i]);
      take({members_[i], {length - tail, length}, length, pieces_of(length)});
    }
  }

 private:
  struct LongDocument {
    std::int64_t document;
    std::int64_t first_row;  // Among the full ones.
  };
  struct Tail {
    std::int64_t document;
    std::int64_t length;
    std::int64_t row = 0;
  };

  [[nodiscard]] std::int64_t kept_of(std::int64_t length) const {
    if (length <= row_length_ || too_long_ == TooLong::cut) return length;
    return too_long_ == TooLong::truncate ? row_length_ : 0;
  }
  [[nodiscard]] std::int64_t pieces_of(std::int64_t length) const {
    return (kept_of(length) + row_length_ - 1) / row_length_;
  }

  [[noreturn]] static void refuse_changed(std::int64_t document) {
    fail_changed("the length of document ", document, " has changed since it was packed");
  }

  void share_rows(std::vector<Tail> tails) {
    std::ranges::stable_sort(tails, std::greater(), &Tail::length);
    std::multimap<std::int64_t, std::int64_t> open;  // From room to row.
    std::vector<std::int64_t> sizes;
    for (Tail& tail : tails) {
      auto best = open.lower_bound(tail.length);
      if (best == open.end()) {
        best = open.emplace_hint(best, row_length_, std::ssize(sizes));
        sizes.push_back(0);
      }
      auto node = open.extract(best);
      ++sizes[tail.row = node.mapped()];
      node.key() -= tail.length;
      if (node.key() > 0) open.insert(std::move(node));
    }
    // Each row's size becomes the place of its next member.
    for (std::int64_t& size : sizes)
      row_starts_.push_back(row_starts_.back() + std::exchange(size, row_starts_.back()));
    members_.resize(row_starts_.back());
    for (const Tail& tail : tails) members_[sizes[tail.row]++] = tail.document;
  }

  const Dataset& documents_;
  std::int64_t row_length_;
  TooLong too_long_;
  std::int64_t full_rows_ = 0;
  std::deque<LongDocument> long_documents_;
  std::deque<std::int64_t> members_;        // Of the shared rows.
  std::deque<std::int64_t> row_starts_{0};  // In members_.
};

}  // namespace

std::unique_ptr<const RowLayout> lay_out(const Dataset& documents, const PackOptions& options) {
  if (options.packing == Packing::chop)
    return std::make_unique<ChoppedLayout>(documents, options.length);
  if (options.packing == Packing::whole)
    return std::make_unique<WholeLayout>(documents, options.length, options.too_long);
  fail(static_cast<int>(options.packing), " is not a Packing");
}

}  // namespace hodcart::detail
