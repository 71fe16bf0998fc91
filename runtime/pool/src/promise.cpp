// How a promise ends, and starts the one that follows it.

#include <hodcart/detail/describe.hpp>

#include "channel_use.hpp"
#include "held_pool.hpp"
#include "watch.hpp"

namespace hodcart::detail {
namespace {

std::exception_ptr cancellation(const char* message = nullptr) noexcept {
  try {
    throw message == nullptr ? JobCancelled() : JobCancelled(message);
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

struct PromiseBase::Stop {
  struct Request {
    // A callback of the job's may destroy the promise.
    void operator()() const { std::stop_source(source).request_stop(); }
    std::stop_source source;
  };

  explicit Stop(const std::stop_token& of_pool) : link(of_pool, Request{source}) {}

  std::stop_source source;
  std::stop_callback<Request> link;
};

PromiseBase::~PromiseBase() {
  delete stop_;
  if (!error_ || !is_failure_ || is_inherited(pool)) return;
  const std::shared_ptr<PoolState> owner = find_pool(pool);
  owner ? owner->scheduler().failures().add(take_failure()) : print_failure(take_failure());
}

void PromiseBase::run(const RunningJob& job) noexcept {
  compute(&job);
  count_source_ended(end(&job));
}

void PromiseBase::drop() noexcept {
  cancel_unstarted(false);
  count_source_ended(end());
}

// A real failure comes before a cancellation. It stays that of the job that threw it.
bool PromiseBase::inherit_error() noexcept {
  PromiseBase* first = nullptr;
  for (const SharedPromise& source : sources()) {
    if (source->error_ && (first == nullptr || (source->is_failure_ && !first->is_failure_))) {
      first = source.get();
    }
  }
  if (first == nullptr) return false;
  error_ = std::exchange(first->error_, {});
  is_failure_ = first->is_failure_;
  failed_at_ = first->failed_at_;
  return true;
}

void PromiseBase::compute(const RunningJob* job) noexcept {
  if (has_sources_ && inherit_error()) return;
  if (is_stop_requested()) return cancel_unstarted(false);
  try {
    std::optional<ProfileScope> profiled;
    if (profile) profiled.emplace(*profile);
    invoke();
  } catch (...) {
    error_ = std::current_exception();
    is_failure_ = job == nullptr || job->is_failing();
    failed_at_ = origin.where;
  }
}

void PromiseBase::cancel_unstarted(bool is_failure) noexcept {
  progress_.fetch_or(dropped);
  if (has_sources_ && inherit_error()) return;
  error_ = cancellation(is_failure ? "the pool had ended before this continuation could start"
                                   : nullptr);
  is_failure_ = is_failure;
  failed_at_ = origin.where;
}

// Returns the promise that follows.
SharedPromise PromiseBase::end(const RunningJob* job) noexcept {
  if (error_) {
    const FailingJob failing(job, error_, is_failure_);
    release_captures();
  } else {
    release_captures();
  }
  for (SharedPromise& source : sources()) {
    SharedPromise released;
    const SpinGuard guard(lock_);
    released.swap(source);
  }
  if ((progress_.fetch_or(ended) & watched) == 0) return nullptr;
  const SpinGuard guard(lock_);
  Watch::notify_all(watches_);
  return std::move(next_);
}

SharedPromise PromiseBase::start(const SharedPromise& next, const HeldPool& pool) noexcept {
  const bool is_job = next->kind != JobKind::gather && next->pool != PoolId::none;
  bool is_cancelled = next->is_stop_requested();
  if (is_job && !is_cancelled && pool.scheduler != nullptr) {
    is_cancelled = next->origin.era != pool.scheduler->era();
    if (!is_cancelled && pool.scheduler->submit(next, pool.is_driver())) return nullptr;
  }
  if (!next->claim()) return nullptr;
  is_job ? next->cancel_unstarted(!is_cancelled) : next->compute(nullptr);
  return next->end();
}

// A loop, since a long chain may end here link by link.
void PromiseBase::count_source_ended(SharedPromise next) noexcept {
  while (next && next->sources_left_.fetch_sub(1) == 1) next = start(next, HeldPool(next->pool));
}

void PromiseBase::follow(const SharedPromise& next, std::source_location where) noexcept {
  const std::span<const SharedPromise> sources = next->sources();
  if (!sources.empty()) {
    const PromiseBase& first = *sources.front();
    next->pool = first.pool;
    next->handoff = first.handoff;
    if (first.kind == JobKind::background && next->kind != JobKind::gather) next->kind = first.kind;
  }
  const HeldPool pool(next->pool);
  TorchState::here().record_modes(next->origin);
  next->origin.where = where;
  if (pool.scheduler != nullptr) next->origin.era = pool.scheduler->era();
  next->has_sources_ = true;

  // Once the last source has it, another thread may start it and release them all. That source's
  // end waits for its lock first.
  const auto has_ended = [&](PromiseBase& source) {
    if (source.is_ready()) return true;
    const SpinGuard guard(source.lock_);
    if ((source.progress_.fetch_or(watched) & ended) != 0) return true;
    source.next_ = next;
    return false;
  };
  next->sources_left_.store(sources.size(), std::memory_order_relaxed);
  bool is_due = sources.empty();
  for (const SharedPromise& source : sources) {
    is_due = has_ended(*source) && next->sources_left_.fetch_sub(1) == 1;
  }
  if (is_due) count_source_ended(start(next, pool));
}

std::vector<SharedPromise> PromiseBase::with_sources(const SharedPromise& last) {
  std::vector<SharedPromise> all{last};
  for (std::size_t i = 0; i < all.size(); ++i) {
    PromiseBase& promise = *all[i];
    const SpinGuard guard(promise.lock_);
    std::ranges::copy_if(promise.sources(), std::back_inserter(all), std::identity(),
                         [](const SharedPromise& source) { return source != nullptr; });
  }
  return all;
}

bool PromiseBase::is_stop_requested() const noexcept {
  return (progress_.load() & stop_requested) != 0;
}

void PromiseBase::request_stop() noexcept {
  forbid_start();
  std::stop_source source(std::nostopstate);
  {
    const SpinGuard guard(lock_);
    if (stop_ != nullptr) source = stop_->source;
  }
  source.request_stop();
}

std::stop_token PromiseBase::stop_token(const std::stop_token& of_pool) {
  std::stop_source source(std::nostopstate);
  {
    const SpinGuard guard(lock_);
    if (stop_ == nullptr) stop_ = new Stop(of_pool);
    source = stop_->source;
  }
  if (is_stop_requested() || of_pool.stop_requested()) source.request_stop();
  return source.get_token();
}

}  // namespace hodcart::detail
