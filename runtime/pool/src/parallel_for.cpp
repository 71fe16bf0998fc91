#include <hodcart/detail/pool_access.hpp>

#include "pool_state.hpp"

namespace hodcart {
namespace detail {
namespace {

/// The jobs of one `parallel_for` claim ranges from one cursor.
class Loop {
 public:
  using Body = c10::function_ref<void(std::int64_t, std::int64_t)>;

  Loop(std::int64_t begin, std::int64_t end, Body body, int jobs, const Scheduler& scheduler)
      : begin_(begin),
        size_(static_cast<std::uint64_t>(end) - begin),
        body_(body),
        jobs_(jobs),
        scheduler_(scheduler) {}

  /// A range doubles while it is quick, so that cheap elements pay for few claims and dear ones are
  /// spread. It also shrinks with what is left, so that the jobs end together.
  void run() noexcept {
    Instant start = now();
    for (std::uint64_t wanted = 1; scheduler_.era() == era_;) {
      std::uint64_t first = next_.load(std::memory_order_relaxed);
      std::uint64_t count = 0;
      do {
        if (first == size_) return;
        count = std::clamp<std::uint64_t>((size_ - first) / (2 * jobs_), 1, wanted);
      } while (!next_.compare_exchange_weak(first, first + count, std::memory_order_relaxed));
      try {
        body_(static_cast<std::int64_t>(begin_ + first),
              static_cast<std::int64_t>(begin_ + first + count));
      } catch (...) {
        return fail_with(std::current_exception());
      }
      const Instant end = now();
      const auto taken = end - std::exchange(start, end);
      wanted = taken < tuning::spin_time
                   ? 2 * count
                   : std::max<std::uint64_t>(count / (taken / tuning::spin_time), 1);
    }
  }

  void fail_with(std::exception_ptr error) noexcept {
    if (!has_failed_.exchange(true)) error_ = std::move(error);
    next_.store(size_);
  }

  /// Once every job has ended.
  void throw_unless_done() const {
    if (error_) std::rethrow_exception(error_);
    if (next_.load() != size_) throw JobCancelled("the pool was cancelled during a parallel_for");
  }

 private:
  const std::uint64_t begin_;
  const std::uint64_t size_;
  const Body body_;
  const std::uint64_t jobs_;
  const Scheduler& scheduler_;
  const std::uint32_t era_ = scheduler_.era();
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
  alignas(cache_line_pair) std::atomic<std::uint64_t> next_ = 0;
};

}  // namespace

// A job runs what it waits for, if that has not started. So it picks the one that other workers
// reach last, or it would stand idle.
void wait_for_one(const Pool& pool, std::span<Future<void>> jobs) {
  (RunningJob::of(PoolAccess::id(pool)) == nullptr ? jobs.front() : jobs.back()).wait();
}

}  // namespace detail

void Pool::parallel_for(std::int64_t begin, std::int64_t end,
                        c10::function_ref<void(std::int64_t, std::int64_t)> body, Where where) {
  const std::shared_ptr<detail::PoolState> pool = state().shared_from_this();
  if (end <= begin) return;
  const auto jobs = static_cast<int>(
      std::min<std::uint64_t>(std::max(workers_, 1), static_cast<std::uint64_t>(end) - begin));
  const detail::RunningJob* caller = detail::RunningJob::of(id_);
  const bool is_background = caller != nullptr && caller->promise != nullptr &&
                             caller->promise->kind == detail::JobKind::background;
  const auto kind = is_background ? detail::JobKind::background : detail::JobKind::ordinary;

  detail::Loop loop(begin, end, body, jobs, pool->scheduler());
  std::vector<Future<void>> futures;
  try {
    futures.reserve(jobs);
    while (std::ssize(futures) < jobs) {
      futures.push_back(submit_as(kind, any_worker, share([&loop] { loop.run(); }), where));
    }
    detail::wait_for_one(*this, futures);
  } catch (...) {
    loop.fail_with(std::current_exception());
  }
  for (Future<void>& future : futures) detail::abandon(future);
  loop.throw_unless_done();
}

}  // namespace hodcart
