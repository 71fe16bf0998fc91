// How a promise ends, and starts the one that follows it.

#include <hodcart/detail/describe.hpp>

#include "pool_registry.hpp"
#include "pool_state.hpp"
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
  if (!error_ || !is_failure_ || is_inherited(pool)) return;
  const std::shared_ptr<PoolState> owner = find_pool(pool);
  owner ? owner->scheduler().failures().add(take_failure()) : print_failure(take_failure());
}

void PromiseBase::run(const RunningJob& job) noexcept {
  compute(&job);
  count_source_ended(end());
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
SharedPromise PromiseBase::end() noexcept {
  release_captures();
  if (has_sources_) {
    std::vector<SharedPromise> released;
    const Lock lock(mutex_);
    released.swap(sources_);
  }
  if ((progress_.fetch_or(ended) & watched) == 0) return nullptr;
  const Lock lock(mutex_);
  Watch::notify_all(watches_);
  return std::move(next_);
}

// A loop, since a long chain may end here link by link.
void PromiseBase::count_source_ended(SharedPromise next) noexcept {
  while (next && next->sources_left_.fetch_sub(1) == 1) {
    const bool is_job = next->kind != JobKind::gather && next->pool != PoolId::none;
    bool is_cancelled = next->is_stop_requested();
    if (is_job && !is_cancelled) {
      if (const std::shared_ptr<PoolState> pool = find_pool(next->pool)) {
        is_cancelled = next->origin.era != pool->scheduler().era();
        if (!is_cancelled && pool->scheduler().submit(next, pool->driver().is_calling_thread()))
          return;
      }
    }
    if (!next->claim()) return;
    is_job ? next->cancel_unstarted(!is_cancelled) : next->compute(nullptr);
    next = next->end();
  }
}

void PromiseBase::follow(const SharedPromise& next, std::vector<SharedPromise> sources) noexcept {
  next->has_sources_ = true;
  next->sources_left_.store(sources.size() + 1);  // One for this call, so that they stay meanwhile.
  {
    const Lock lock(next->mutex_);
    next->sources_ = std::move(sources);
  }
  for (const SharedPromise& source : next->sources()) {
    const Lock lock(source->mutex_);
    if ((source->progress_.fetch_or(watched) & ended) == 0) {
      source->next_ = next;
    } else {
      next->sources_left_.fetch_sub(1);
    }
  }
  count_source_ended(next);
}

std::vector<SharedPromise> PromiseBase::with_sources(const SharedPromise& last) {
  std::vector<SharedPromise> all{last};
  for (std::size_t i = 0; i < all.size(); ++i) {
    PromiseBase& promise = *all[i];
    const Lock lock(promise.mutex_);
    all.insert(all.end(), promise.sources_.begin(), promise.sources_.end());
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
    const Lock lock(mutex_);
    if (stop_) source = stop_->source;
  }
  source.request_stop();
}

std::stop_token PromiseBase::stop_token(const std::stop_token& of_pool) {
  std::stop_source source(std::nostopstate);
  {
    const Lock lock(mutex_);
    if (!stop_) stop_ = std::make_shared<Stop>(of_pool);
    source = stop_->source;
  }
  if (is_stop_requested() || of_pool.stop_requested()) source.request_stop();
  return source.get_token();
}

}  // namespace hodcart::detail
