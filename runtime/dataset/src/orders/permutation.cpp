#include <hodcart/detail/permutation.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace hodcart::detail {
namespace {

std::uint64_t add_modulo(std::uint64_t a, std::uint64_t b, std::uint64_t modulus) {
  return std::min(a + b, a + b - modulus);  // The second wraps around unless it is the answer.
}

}  // namespace

Permutation::Permutation(std::int64_t size, StreamKey key) : size_(size) {
  constexpr std::uint64_t narrowest = 32;
  const auto cells = static_cast<std::uint64_t>(size);
  rows_ = std::max(narrowest, static_cast<std::uint64_t>(std::sqrt(static_cast<double>(size))));
  columns_ = std::max(narrowest, (cells + rows_ - 1) / rows_);
  for (std::size_t round = 0; round < round_keys_.size(); ++round)
    round_keys_[round] = key.at(round);
}

Permutation Permutation::tabulated(std::int64_t size, StreamKey key) {
  Permutation permutation(size, key);
  if (std::cmp_less_equal(2 * static_cast<std::uint64_t>(size),
                          permutation.rows_ * permutation.columns_)) {
    std::vector<std::int64_t> table(size);
    std::iota(table.begin(), table.end(), 0);
    permutation.apply(table);
    permutation.table_ = std::move(table);
  }
  return permutation;
}

template <std::size_t Count>
void Permutation::scramble(std::span<std::int64_t, Count> cells) const {
  std::array<std::uint64_t, Count> row{};
  std::array<std::uint64_t, Count> column{};
  for (std::size_t i = 0; i < Count; ++i) {
    row[i] = cells[i] / columns_;
    column[i] = cells[i] % columns_;
  }
  for (std::size_t round = 0; round < round_keys_.size(); round += 2) {
    for (std::size_t i = 0; i < Count; ++i) {
      row[i] = add_modulo(row[i], high_product(mix(column[i] + round_keys_[round]), rows_), rows_);
    }
    for (std::size_t i = 0; i < Count; ++i) {
      const std::uint64_t shift = high_product(mix(row[i] + round_keys_[round + 1]), columns_);
      column[i] = add_modulo(column[i], shift, columns_);
    }
  }
  for (std::size_t i = 0; i < Count; ++i) cells[i] = row[i] * columns_ + column[i];
}

std::int64_t Permutation::operator()(std::int64_t ordinal) const {
  if (!table_.empty()) return table_[ordinal];
  do {
    scramble(std::span<std::int64_t, 1>(&ordinal, 1));
  } while (ordinal >= size_);
  return ordinal;
}

// One ordinal is a chain of dependent multiplications; several at once fill the processor.
void Permutation::apply(std::span<std::int64_t> ordinals) const {
  constexpr std::size_t together = 8;
  while (table_.empty() && ordinals.size() > 2) {
    const std::size_t count = std::min(ordinals.size(), together);
    std::array<std::int64_t, together> cells{};
    std::copy_n(ordinals.begin(), count, cells.begin());
    scramble(std::span(cells));
    for (std::size_t i = 0; i < count; ++i)
      ordinals[i] = cells[i] < size_ ? cells[i] : (*this)(cells[i]);
    ordinals = ordinals.subspan(count);
  }
  for (std::int64_t& ordinal : ordinals) ordinal = (*this)(ordinal);
}

void permute(std::span<std::int64_t> ordinals, std::int64_t size, StreamKey key) {
  constexpr std::int64_t small = 256;  // Below this, a Permutation is slower than a whole shuffle.
  if (size > small) return Permutation(size, key).apply(ordinals);
  std::array<std::uint8_t, small> order;
  std::iota(order.begin(), order.end(), std::uint8_t{0});
  shuffle_in_place(std::span(order).first(size), key);
  for (std::int64_t& ordinal : ordinals) ordinal = order[ordinal];
}

ShuffledRuns::ShuffledRuns(std::int64_t size, std::int64_t run, StreamKey key, StreamKey short_key)
    : size_(size),
      run_(run),
      short_start_(run * Random(short_key).integer(0, size / run + 1)),
      whole_(Permutation::tabulated(size / run, key)) {}

std::int64_t ShuffledRuns::operator()(std::int64_t ordinal) const {
  const std::int64_t short_size = size_ % run_;
  if (ordinal >= short_start_ && ordinal < short_start_ + short_size) {
    return size_ - short_size + (ordinal - short_start_);
  }
  if (ordinal >= short_start_) ordinal -= short_size;
  return whole_(ordinal / run_) * run_ + ordinal % run_;
}

}  // namespace hodcart::detail
