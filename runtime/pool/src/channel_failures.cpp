// How a job's error reaches a channel's receivers.
//
// 1. It takes its turn after the values that were sent before it, and one receiver gets it there.
// 2. Until somebody sends again, each other receiver gets it once, in place of waiting.
// 3. Until then, too, a receiver gets it again and again if nobody is seen to be left who could
//    send: no other copy, no other sender, and no job, which might borrow the channel.
//
// A job that was only cancelled may be started again, so for it there is only the third.

#include <hodcart/detail/channel_core.hpp>
#include <hodcart/detail/stack.hpp>
#include <hodcart/job_error.hpp>

#include <hodcart/detail/pool_access.hpp>
#include "running_job.hpp"

namespace hodcart::detail {

void ChannelCore::note_end_of_job(const std::exception_ptr& error, bool is_failure) noexcept {
  if (is_inherited()) return;
  std::exception_ptr replaced;  // Its destructor is the user's, and so runs outside the lock.
  {
    const Lock lock(mutex_);
    // A job may hold several copies.
    if (is_closed() || (is_failure && error == last_failure_)) return;
    has_failed_.store(true);
    sent_at_last_news_ = sent();
    if (is_failure) {
      replaced = std::exchange(last_failure_, error);
      ++failures_;
      try {
        unreceived_.push_back({error, sent_at_last_news_});
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the second rule tells it.
      }
    }
  }
  not_empty.notify_all();
}

bool ChannelCore::has_unreceived_failure() const {
  const Lock lock(mutex_);
  return !unreceived_.empty();
}

void ChannelCore::throw_failure_in_turn(ChannelUser& receiver) {
  std::exception_ptr replaced;
  const Lock lock(mutex_);
  if (unreceived_.empty() || received() < unreceived_.front().after) return;
  replaced = std::exchange(receiver.last_received, std::move(unreceived_.front().error));
  unreceived_.pop_front();
  receiver.failures_received = failures_ - unreceived_.size();
  sent_at_last_news_ = sent();
  std::rethrow_exception(receiver.last_received);
}

bool ChannelCore::is_quiet_since_failure() const {
  return unreceived_.empty() && received() == sent_at_last_news_ && sent() == sent_at_last_news_;
}

bool ChannelCore::has_no_known_sender(const ChannelUser& receiver) const {
  if (is_inherited() || !is_quiet_since_failure()) return false;
  const RunningJob* job = RunningJob::innermost();
  const auto is_receivers = [&](const ChannelHandle& handle) {
    return &handle == receiver.handle ||
           (job != nullptr ? job->owns(&handle) : is_in_callers_frame(&handle));
  };
  const auto is_other_sender = [](const ChannelUser& user) {
    return user.sends && user.thread != std::this_thread::get_id();
  };
  return std::ranges::none_of(users_, is_other_sender) &&
         std::ranges::all_of(handles_, is_receivers);
}

bool ChannelCore::owes_failure(const ChannelUser& receiver) const {
  return is_quiet_since_failure() &&
         std::max(receiver.failures_received, receiver.handle->failures_before_) < failures_;
}

void ChannelCore::throw_failure_instead_of_waiting(ChannelUser& receiver, bool waits_for_ever) {
  throw_failure_in_turn(receiver);
  const bool is_alone = waits_for_ever && !has_other_jobs();
  std::exception_ptr replaced;
  const Lock lock(mutex_);
  if (!owes_failure(receiver) && !(is_alone && has_no_known_sender(receiver))) return;
  receiver.failures_received = failures_;
  replaced = std::exchange(receiver.last_received, last_failure_);
  if (last_failure_) std::rethrow_exception(last_failure_);
  throw JobCancelled("the job that would have sent to this channel was cancelled");
}

}  // namespace hodcart::detail
