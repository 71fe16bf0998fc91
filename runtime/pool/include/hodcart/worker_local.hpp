#pragma once

#include <hodcart/detail/promise.hpp>

namespace hodcart {

class Pool;

namespace detail {
/// The calling job's worker in that pool. Throws Error outside its jobs.
std::size_t worker_in(PoolId pool);
/// Records that the calling job uses a value. Throws Error if its last user is a job that waits for
/// this one on the same worker.
void take_over_local(PoolId pool, std::uint64_t& last_user);
std::size_t checked_worker(int worker, std::size_t workers);
}  // namespace detail

/// One T for each worker of a pool, made by `Pool::local`. Copying it aliases the values, in either
/// handoff mode; they live as long as any copy does.
template <class T>
class WorkerLocal {
 public:
  /// The calling worker's value. Throws Error outside the jobs of its pool, and in a job that runs
  /// inside the wait of one that has used the value.
  T& operator*() const {
    Slot& slot = *(*values_)[detail::worker_in(pool_)];
    detail::take_over_local(pool_, slot.last_user);
    return slot.value;
  }
  T* operator->() const { return std::addressof(**this); }

  /// Any worker's value, for gathering when no job is using it. Throws Error for a bad index.
  [[nodiscard]] T& at(int worker) const {
    return (*values_)[detail::checked_worker(worker, values_->size())]->value;
  }
  [[nodiscard]] int size() const { return static_cast<int>(values_->size()); }

 private:
  friend class Pool;
  struct Slot {
    T value;
    std::uint64_t last_user = 0;
  };
  using Values = std::vector<std::unique_ptr<Slot>>;

  WorkerLocal(detail::PoolId pool, Values values)
      : pool_(pool), values_(std::make_shared<const Values>(std::move(values))) {}

  detail::PoolId pool_;
  std::shared_ptr<const Values> values_;
};

/// \cond
template <class T>
inline constexpr bool detail::passes_as_is<WorkerLocal<T>> = true;
/// \endcond

}  // namespace hodcart
