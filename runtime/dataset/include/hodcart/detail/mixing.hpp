#pragma once

#include <c10/util/FunctionRef.h>

#include <hodcart/dataset.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <map>

namespace hodcart::detail {

class MixOrder;

/// What a loader adds to the order of the mixes in its dataset.
struct MixChoices {
  bool operator==(const MixChoices&) const = default;
  /// The choices behind a position that has no "lanes", as those of release 0.2 have none.
  static MixChoices unrecorded();

  std::uint64_t seed = 0;
  /// For every source with blocks. By default, each mix chooses.
  std::optional<std::int64_t> lanes{};
  /// From a position: the lanes of each source of `outermost`.
  std::vector<std::int64_t> resumed_lanes{};
  const EndlessOrder* outermost = nullptr;
  bool is_recorded = true;
};

/// The orders of a loader's mixes. Any thread may use it.
///
/// A mix may lie behind wrappers of the user's, whose methods have no parameter for this. So the
/// loader makes it current on each thread that calls the dataset.
class Mixing {
 public:
  class Scope {
   public:
    explicit Scope(const Mixing* mixing) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Mixing* outer_;
  };

  explicit Mixing(MixChoices chosen) : choices(std::move(chosen)) {}

  /// Null outside a loader, where each mix has the order of seed 0.
  [[nodiscard]] static const Mixing* current() noexcept;
  /// The order of the mix with that id. `make` is called when it is first needed.
  [[nodiscard]] const MixOrder& order_of(
      std::uint64_t mix, c10::function_ref<std::shared_ptr<const MixOrder>()> make) const;

  const MixChoices choices;

 private:
  DatasetId id_;
  mutable ForkSafeMutex mutex_;
  mutable std::map<std::uint64_t, std::shared_ptr<const MixOrder>> orders_;  // Guarded by mutex_.
};

}  // namespace hodcart::detail
