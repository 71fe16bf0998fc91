#include "channel_use.hpp"

#include <pthread.h>

namespace hodcart::detail {
namespace {

constinit thread_local ChannelUses* uses_of_thread = nullptr;

// A key's destructor runs after those of the thread's objects, which may still use channels, and
// never while `exit` destroys the statics.
[[gnu::noinline]] ChannelUses& make_uses_of_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    const auto destroy = [](void* /*uses*/) { delete std::exchange(uses_of_thread, nullptr); };
    if (pthread_key_create(&made, destroy) != 0) throw std::bad_alloc();
    return made;
  }();
  auto uses = std::make_unique<ChannelUses>();
  if (pthread_setspecific(key, uses.get()) != 0) throw std::bad_alloc();
  uses_of_thread = uses.release();
  return *uses_of_thread;
}

}  // namespace

ChannelUses::~ChannelUses() {
  for (auto& [address, user] : users_) {
    if (const std::shared_ptr<ChannelCore> core = user.core.lock()) core->remove(user);
  }
}

ChannelUses& ChannelUses::of_caller() {
  const RunningJob* job = RunningJob::innermost();
  if (job == nullptr) return uses_of_thread != nullptr ? *uses_of_thread : make_uses_of_thread();
  if (job->channels == nullptr) job->channels = new ChannelUses;
  return *job->channels;
}

ChannelUser* ChannelUses::find(const ChannelCore& core) {
  if (last_ == nullptr || last_->first != &core) {
    const auto found = users_.find(&core);
    if (found == users_.end()) return nullptr;
    last_ = &*found;
  }
  return &last_->second;
}

ChannelUser& ChannelUses::add(ChannelCore& core) {
  if (users_.size() > 2 * size_after_sweep_) {
    last_ = nullptr;
    std::erase_if(users_, [](const auto& entry) { return entry.second.core.expired(); });
    size_after_sweep_ = users_.size();
  }
  ChannelUser& user = users_[&core];
  user.core = core.weak_from_this();
  const RunningJob* job = RunningJob::of_worker();
  user.pool = job == nullptr ? PoolId::none : job->pool;
  return user;
}

[[gnu::noinline]] FailingJob::FailingJob(const RunningJob* job, std::exception_ptr error,
                                         bool is_failure) noexcept
    : uses_(job == nullptr ? nullptr : job->channels),
      error_(std::move(error)),
      is_failure_(is_failure),
      outer_(std::exchange(innermost_, this)) {
  if (uses_ == nullptr) return;
  for (const auto& [address, user] : uses_->users_) {
    if (const std::shared_ptr<ChannelCore> core = user.core.lock()) tell(*core);
  }
}

// That a receiver was stopped takes nothing from the others.
void FailingJob::tell(ChannelCore& core) const noexcept {
  const ChannelUser* user = uses_ == nullptr ? nullptr : uses_->find(core);
  if (user != nullptr && is_failure_ && user->last_received == error_)
    return;  // It came from there.
  if (!is_failure_ && user != nullptr && user->receives && !user->sends) return;
  core.note_end_of_job(error_, is_failure_);
}

// A copy that the job had on its stack is gone by the time that the pool sees its exception.
void FailingJob::note_release(ChannelCore& core) noexcept {
  if (innermost_ != nullptr) return innermost_->tell(core);
  if (RunningJob::innermost() == nullptr || std::uncaught_exceptions() == 0) return;
  try {
    core.user();
  } catch (const std::bad_alloc&) {
    return;  // The job's failure still reaches its pool.
  }
}

}  // namespace hodcart::detail
