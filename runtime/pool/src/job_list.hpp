#pragma once

#include <boost/intrusive/list.hpp>
#include <hodcart/detail/promise.hpp>
#include <hodcart/detail/ring.hpp>

namespace hodcart::detail {

/// Submitted jobs, oldest first, for any thread. It links the promises themselves, so it allocates
/// nothing, and a job that is run out of turn can leave from the middle.
class alignas(cache_line_pair) JobList {
  using Jobs = boost::intrusive::list<
      PromiseBase,
      boost::intrusive::member_hook<PromiseBase, PromiseBase::Hook, &PromiseBase::hook_>,
      boost::intrusive::constant_time_size<false>>;

 public:
  /// Whoever reads false here comes before the next push, in the one order of such steps.
  [[nodiscard]] bool has_job() const { return has_job_.load(); }

  void push(const SharedPromise& job) noexcept {
    job->self_ = job;
    const SpinGuard guard(lock_);
    if (jobs_.empty()) has_job_.store(true);
    jobs_.push_back(*job);
    job->list_.store(this, std::memory_order_relaxed);
  }

  /// Null if there is none.
  SharedPromise pop() noexcept {
    if (!has_job()) return nullptr;
    const SpinGuard guard(lock_);
    return jobs_.empty() ? nullptr : unlink(jobs_.front());
  }

  /// Takes a job out of whichever list holds it, and returns whether one did. Its pool must exist.
  static bool remove(PromiseBase& job) noexcept {
    JobList* list = job.list_.load(std::memory_order_relaxed);
    if (list == nullptr) return false;
    const SpinGuard guard(list->lock_);
    return job.list_.load(std::memory_order_relaxed) == list && list->unlink(job) != nullptr;
  }

  /// Takes out the jobs that `is_chosen`, and gives each to `use` with no lock held.
  template <class Choose, class Use>
  void remove_if(Choose is_chosen, Use use) noexcept {
    Jobs chosen;
    {
      const SpinGuard guard(lock_);
      for (auto next = jobs_.begin(); next != jobs_.end();) {
        if (PromiseBase& job = *next++; is_chosen(job)) {
          job.self_ = unlink(job);
          chosen.push_back(job);
        }
      }
    }
    chosen.clear_and_dispose([&](PromiseBase* job) { use(SharedPromise(std::move(job->self_))); });
  }

 private:
  SharedPromise unlink(PromiseBase& job) HODCART_REQUIRES(lock_) {
    jobs_.erase(Jobs::s_iterator_to(job));
    job.list_.store(nullptr, std::memory_order_relaxed);
    if (jobs_.empty()) has_job_.store(false, std::memory_order_relaxed);
    return std::move(job.self_);
  }

  SpinLock lock_;
  Jobs jobs_ HODCART_GUARDED_BY(lock_);
  // Idle workers poll it, so it has a line of its own. Changed under lock_.
  alignas(cache_line_pair) std::atomic<bool> has_job_ = false;
};

}  // namespace hodcart::detail
