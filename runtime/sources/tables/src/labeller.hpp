#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/classes.hpp>
#include <hodcart/detail/hashing.hpp>
#include <mutex>

namespace hodcart::detail {

/// Gives names their labels: by a hash, by a list of classes, or by all that occur. Those of the
/// last kind are provisional, in the order of arrival, until `settle` has sorted the names.
class Labeller {
 public:
  /// It is the label of a name that is none of the classes.
  static constexpr std::int64_t none = std::numeric_limits<std::int64_t>::min();

  explicit Labeller(std::int64_t buckets) : buckets_(buckets) {}
  /// With no classes it finds them. Throws Error for one that is there twice.
  Labeller(const std::string& column, std::vector<std::string> classes,
           std::optional<std::int64_t> unknown);

  [[nodiscard]] bool is_hash() const { return buckets_ > 0; }
  [[nodiscard]] bool is_finding() const { return is_finding_; }
  [[nodiscard]] const Classes& classes() const { return classes_; }

  /// Hold it around calls of `label`. It locks only while classes are being found.
  [[nodiscard]] std::unique_lock<std::mutex> lock() {
    return is_finding_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
  }
  std::int64_t label(std::string_view name) {
    if (is_hash()) return static_cast<std::int64_t>(hash_of(name) % buckets_);
    const auto found = labels_.find(name);
    if (found != labels_.end()) return found->second;
    return is_finding_ ? add(name) : unknown_;
  }

  /// Sorts the names that it found, and returns the final label of each provisional one.
  std::vector<std::int64_t> settle(bool as_numbers);
  /// Takes these in place of finding them.
  void settle_on(std::vector<std::string> classes);

 private:
  struct Hash {
    using is_avalanching = void;
    using is_transparent = void;
    std::size_t operator()(std::string_view name) const { return hash_of(name); }
  };

  std::int64_t add(std::string_view name);

  std::uint64_t buckets_ = 0;
  std::string column_;
  std::int64_t unknown_ = none;
  bool is_finding_ = false;
  std::mutex mutex_;
  Classes classes_;
  // A short name lies in its slot, which saves a look-up one cache miss.
  boost::unordered_flat_map<std::string, std::int64_t, Hash, std::equal_to<>> labels_;
};

}  // namespace hodcart::detail
