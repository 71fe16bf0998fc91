#include <c10/util/ScopeExit.h>
#include <pthread.h>

#include <hodcart/channel.hpp>
#include <hodcart/detail/describe.hpp>

#include "channel_use.hpp"
#include "spin.hpp"
#include "stalls.hpp"

namespace hodcart::detail {
namespace {

constinit std::atomic<std::uint64_t> forks = 0;

std::uint64_t forks_so_far() {
  [[maybe_unused]] static const int is_counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

/// Gives the outcome of a wait that needs no sleep.
std::optional<bool> wait_awake(Condition seems_possible, Condition is_possible, Instant deadline) {
  if (deadline != never && now() >= deadline && !is_possible()) return false;
  if (spin_until(seems_possible, deadline)) return true;
  if (!is_possible()) return std::nullopt;
  // Another thread is in the middle of a slot, and will give no signal.
  if (!spin_until(seems_possible)) std::this_thread::sleep_for(tuning::spin_time);
  return true;
}

std::stop_token stop_token_unless_stopped() {
  std::stop_token stop = this_stop_token();
  if (stop.stop_requested()) throw JobCancelled("the job was stopped while it waited on a channel");
  return stop;
}

}  // namespace

std::size_t checked_channel_capacity(std::int64_t capacity) {
  constexpr std::int64_t largest = std::int64_t{1} << 31;
  if (capacity < 1 || capacity > largest) {
    fail("a Channel's capacity is from 1 to ", largest, ", not ", capacity);
  }
  return capacity;
}

ChannelHandle::ChannelHandle(std::shared_ptr<ChannelCore> core) noexcept : core_(std::move(core)) {
  core_->add(*this, nullptr);
}

// NOLINTNEXTLINE(bugprone-copy-constructor-init): a copy has a place of its own in the list.
ChannelHandle::ChannelHandle(const ChannelHandle& other) noexcept
    : ChannelHook(), core_(other.core_) {
  core_->add(*this, &other);
}

ChannelHandle& ChannelHandle::operator=(const ChannelHandle& other) noexcept {
  if (this == &other || core_ == other.core_) return *this;
  core_->remove(*this);
  const std::shared_ptr<ChannelCore> old = std::exchange(core_, other.core_);
  has_received_.store(false, std::memory_order_relaxed);
  core_->add(*this, &other);
  return *this;
}

ChannelHandle::~ChannelHandle() {
  FailingJob::note_release(*core_);
  core_->remove(*this);
}

ChannelCore::ChannelCore() : forks_(forks_so_far()) {}

bool ChannelCore::is_inherited() const { return forks.load(std::memory_order_relaxed) != forks_; }

void ChannelCore::add(ChannelHandle& handle, const ChannelHandle* source) noexcept {
  if (is_inherited()) return;
  const Lock lock(mutex_);
  if (source != nullptr) {
    was_copied_ = true;
    // A worker copies a job's captures as it starts it, but they are as old as the job.
    handle.failures_before_ =
        is_worker_thread ? source->failures_before_ : failures_ - unreceived_.size();
  }
  handles_.push_back(handle);
}

void ChannelCore::remove(ChannelHandle& handle) noexcept {
  if (is_inherited()) return;
  bool are_senders_alone = false;
  {
    const Lock lock(mutex_);
    handles_.erase(handles_.iterator_to(handle));
    are_senders_alone = handles_.size() == copies_of_waiting_senders_;
  }
  if (are_senders_alone) not_full.notify_all();
  if (has_failed()) not_empty.notify_all();
}

ChannelUser& ChannelCore::user() {
  ChannelUses& uses = ChannelUses::of_caller();
  if (ChannelUser* known = uses.find(*this)) return *known;
  ChannelUser& added = uses.add(*this);
  if (is_inherited()) return added;
  const Lock lock(mutex_);
  users_.push_back(added);
  return added;
}

[[gnu::flatten]] ChannelUser& ChannelCore::user(ChannelEnd end) {
  ChannelUser& caller = user();
  if (bool& uses_end = end == ChannelEnd::sending ? caller.sends : caller.receives;
      !uses_end && !is_inherited()) {
    const Lock lock(mutex_);
    uses_end = true;
  }
  return caller;
}

void ChannelCore::remove(ChannelUser& user) noexcept {
  if (is_inherited()) return;
  {
    const Lock lock(mutex_);
    users_.erase(users_.iterator_to(user));
  }
  if (has_failed()) not_empty.notify_all();
}

bool ChannelCore::is_served_from_outside(ChannelEnd waiting, PoolId pool) const {
  if (is_inherited()) return true;
  const Lock lock(mutex_);
  return std::ranges::any_of(users_, [&](const ChannelUser& user) {
    const bool serves = waiting == ChannelEnd::sending ? user.receives : user.sends;
    return serves && user.pool != pool && user.thread != std::this_thread::get_id();
  });
}

// A copy that has been received from may be lent to another thread, and so may one that a job has
// made only for itself.
std::size_t ChannelCore::copies_of_this_job() const {
  const RunningJob* job = RunningJob::innermost();
  if (job == nullptr || !was_copied_ || is_inherited()) return 0;
  return std::ranges::count_if(handles_, [&](const ChannelHandle& handle) {
    return !handle.has_received() && job->owns(&handle);
  });
}

bool ChannelCore::await_room(Condition seems_possible, Condition is_possible, Instant deadline) {
  if (const std::optional<bool> outcome = wait_awake(seems_possible, is_possible, deadline))
    return *outcome;
  const std::stop_token stop = stop_token_unless_stopped();
  std::size_t own = 0;
  if (deadline == never) {  // A job that gives up in time may go on to receive.
    const Lock lock(mutex_);
    own = copies_of_this_job();
    copies_of_waiting_senders_ += own;
  }
  const auto uncount = c10::make_scope_exit([&] {
    const Lock lock(mutex_);
    copies_of_waiting_senders_ -= own;
  });
  const auto is_deserted = [&] {
    const Lock lock(mutex_);
    return own > 0 && handles_.size() == copies_of_waiting_senders_;
  };
  sleep_in_wait(
      not_full, [&] { return is_possible() || is_deserted(); },
      {.channel = this, .end = ChannelEnd::sending, .deadline = deadline}, stop);
  return !is_deserted() || is_possible();
}

bool ChannelCore::await_value(const ChannelUser& receiver, Condition seems_possible,
                              Condition is_possible, Instant deadline) {
  if (const std::optional<bool> outcome = wait_awake(seems_possible, is_possible, deadline))
    return *outcome;
  const auto may_be_deserted = [&] {
    const Lock lock(mutex_);
    return deadline == never && has_no_known_sender(receiver);
  };
  // The end of a job that never touched the channel gives no signal, so it then looks now and then.
  const bool polls = has_failed() && may_be_deserted();
  const auto has_news = [&] {
    if (is_possible()) return true;
    if (!has_failed()) return false;
    if (!polls && may_be_deserted()) return true;
    const Lock lock(mutex_);
    return !unreceived_.empty() || owes_failure(receiver);
  };
  sleep_in_wait(not_empty, has_news,
                {.channel = this, .deadline = polls ? now() + tuning::long_while : deadline},
                stop_token_unless_stopped());
  return true;
}

}  // namespace hodcart::detail
