// How a job's error reaches a channel's receivers.
//
// 1. It takes its turn after the values that were sent before it, and one receiver gets it there.
// 2. Until somebody sends again, each other receiver gets it once, in place of waiting.
// 3. A receiver gets it again and again if nobody is left who could send.
//
// A job that was only cancelled may be started again, so for it there is only the third.

#include <hodcart/detail/channel_core.hpp>
#include <hodcart/detail/stack.hpp>
#include <hodcart/job_error.hpp>

#include "running_job.hpp"

namespace hodcart::detail {

void ChannelCore::note_end_of_job(const std::exception_ptr& error, bool is_failure) noexcept {
  std::exception_ptr replaced;  // Its destructor is the user's, and so runs outside the lock.
  {
    const Lock lock(mutex_);
    // A job may hold several copies, and a receiver may fail with what it got from here.
    if (is_closed() || (is_failure && error == last_failure_)) return;
    has_failed_.store(true);
    if (is_failure) {
      replaced = std::exchange(last_failure_, error);
      ++failures_;
      sent_at_last_news_ = sent();
      try {
        unheard_.push_back({error, sent_at_last_news_});
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the second rule tells it.
      }
    }
  }
  not_empty.notify_all();
}

bool ChannelCore::has_unheard_failure() const {
  const Lock lock(mutex_);
  return !unheard_.empty();
}

void ChannelCore::throw_failure_in_turn(ChannelUser& receiver) {
  const Lock lock(mutex_);
  if (unheard_.empty() || received() < unheard_.front().after) return;
  const std::exception_ptr error = std::move(unheard_.front().error);
  unheard_.pop_front();
  receiver.failures_heard = failures_ - unheard_.size();
  sent_at_last_news_ = sent();
  std::rethrow_exception(error);
}

bool ChannelCore::can_nobody_send(const ChannelUser& receiver) const {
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

bool ChannelCore::owes_failure(const ChannelUser& receiver, bool waits_for_ever) const {
  if (received() != sent()) return false;
  return (receiver.failures_heard < failures_ && sent() == sent_at_last_news_) ||
         (waits_for_ever && can_nobody_send(receiver));
}

void ChannelCore::throw_failure_instead_of_waiting(ChannelUser& receiver, bool waits_for_ever) {
  throw_failure_in_turn(receiver);
  const Lock lock(mutex_);
  if (!unheard_.empty() || !owes_failure(receiver, waits_for_ever)) return;
  receiver.failures_heard = failures_;
  if (last_failure_) std::rethrow_exception(last_failure_);
  throw JobCancelled("the job that would have sent to this channel was cancelled");
}

}  // namespace hodcart::detail
