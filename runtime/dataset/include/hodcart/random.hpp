#pragma once

#include <cstdint>

namespace hodcart {

namespace detail {

/// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit.
constexpr std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Names one random stream. It has 128 bits, so that no two examples of a run share one.
struct StreamKey {
  static constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;

  [[nodiscard]] constexpr std::uint64_t at(std::uint64_t counter) const {
    return mix(mix(first + (counter + 1) * golden) + second);
  }
  /// The key of a stream within this one.
  [[nodiscard]] constexpr StreamKey child(std::uint64_t label) const {
    const std::uint64_t changed = mix(first + (label + 1) * golden);
    return {mix(second + changed), changed};
  }

  std::uint64_t first = 0;
  std::uint64_t second = 0;
};

/// Its children are the streams of one epoch. Stored positions depend on it.
constexpr StreamKey epoch_key(std::uint64_t seed, std::int64_t epoch, std::int64_t size) {
  return StreamKey().child(seed).child(epoch).child(size);
}

/// Its children, by position in the order, are the examples' streams.
constexpr StreamKey example_key(std::uint64_t seed, std::int64_t epoch, std::int64_t size) {
  constexpr std::uint64_t example_stream = 1;
  return epoch_key(seed, epoch, size).child(example_stream);
}

}  // namespace detail

/// A random stream that is the same on every platform and in every release. It also fits the
/// standard library's distributions, but what those make of it differs between platforms.
class Random {
 public:
  using result_type = std::uint64_t;

  explicit Random(std::uint64_t seed) : key_(detail::StreamKey().child(seed)) {}
  explicit Random(detail::StreamKey key) : key_(key) {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  /// 64 random bits.
  result_type operator()() { return key_.at(drawn_++); }

  /// In [0, 1). It is a float, since a double just below 1 would round to 1 in a float tensor.
  float uniform() { return static_cast<float>((*this)() >> 40) * 0x1p-24F; }
  /// In [low, high). Throws Error unless low <= high.
  double uniform(double low, double high);
  /// In [low, high), with no bias. Throws Error unless low < high.
  std::int64_t integer(std::int64_t low, std::int64_t high);
  /// True with the given probability.
  bool bernoulli(double probability = 0.5) { return unit() < probability; }
  double normal(double mean = 0, double deviation = 1);

  /// \private
  [[nodiscard]] std::uint64_t draws() const { return drawn_; }
  /// \private A stream that is independent of this one, and of how much has been drawn from it.
  [[nodiscard]] Random child(std::uint64_t label) const { return Random(key_.child(label)); }

 private:
  double unit() { return static_cast<double>((*this)() >> 11) * 0x1p-53; }

  detail::StreamKey key_;
  std::uint64_t drawn_ = 0;
};

}  // namespace hodcart
