#pragma once

// The part of a channel that does not depend on its values: who holds it, who uses it, and which
// jobs failed while they held it. From these it knows when a wait can never end.

#include <boost/intrusive/list.hpp>
#include <exception>
#include <hodcart/detail/ring.hpp>
#include <hodcart/detail/signal.hpp>
#include <list>
#include <thread>

namespace hodcart::detail {

class ChannelCore;
enum class PoolId : std::uint64_t;

enum class ChannelEnd : std::uint8_t { sending, receiving };

using ChannelHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// One copy of a Channel. Its address tells whether it belongs to a job.
class ChannelHandle : public ChannelHook {
 public:
  explicit ChannelHandle(std::shared_ptr<ChannelCore> core) noexcept;
  ChannelHandle(const ChannelHandle& other) noexcept;
  ChannelHandle& operator=(const ChannelHandle& other) noexcept;
  ~ChannelHandle();

  [[nodiscard]] ChannelCore& core() const { return *core_; }
  [[nodiscard]] bool has_received() const { return has_received_.load(std::memory_order_relaxed); }
  void note_receiving() const {
    if (!has_received()) has_received_.store(true, std::memory_order_relaxed);
  }

 private:
  friend class ChannelCore;

  std::shared_ptr<ChannelCore> core_;
  std::uint32_t failures_before_ = 0;  // They were received before this copy was made.
  mutable std::atomic<bool> has_received_ = false;
};

/// A job, or a thread outside of jobs, that has used a channel. It lasts as long as that does.
struct ChannelUser : ChannelHook {
  std::weak_ptr<ChannelCore> core;
  PoolId pool{};  // The one whose worker it takes up.
  std::thread::id thread = std::this_thread::get_id();
  // The user's own thread changes these, under the channel's lock.
  bool sends = false;
  bool receives = false;
  std::uint32_t failures_received = 0;

  // No other thread looks at these.
  const ChannelHandle* handle = nullptr;  // Of its last receive.
  std::exception_ptr last_received;
};

class ChannelCore : public std::enable_shared_from_this<ChannelCore> {
 public:
  using Position = std::uint64_t;

  /// Once a slot is filled or freed, the other side may go on and destroy the channel. So a thread
  /// looks for sleepers while it still has the slot, and holds the channel only if it must wake
  /// one.
  struct Aftermath {
    void finish(Signal ChannelCore::* signal) const {
      if (held) ((*held).*signal).notify_one();
      if (error) std::rethrow_exception(error);
    }
    std::shared_ptr<ChannelCore> held;
    std::exception_ptr error;
  };

  ChannelCore();
  ChannelCore(const ChannelCore&) = delete;
  ChannelCore& operator=(const ChannelCore&) = delete;

  /// The source is null for the first.
  void add(ChannelHandle& handle, const ChannelHandle* source) noexcept;
  void remove(ChannelHandle& handle) noexcept;
  /// The calling job or thread.
  ChannelUser& user();
  ChannelUser& user(ChannelEnd end);
  void remove(ChannelUser& user) noexcept;

  /// A null error stands for JobCancelled. What is no failure is told only to one who would else
  /// wait for ever.
  void note_end_of_job(const std::exception_ptr& error, bool is_failure) noexcept;
  /// Whether the end opposite to `waiting` has a user that is neither this thread nor a job of
  /// `pool`.
  [[nodiscard]] bool is_served_from_outside(ChannelEnd waiting, PoolId pool) const;

  alignas(cache_line_pair) Signal not_empty;
  alignas(cache_line_pair) Signal not_full;

 protected:
  ~ChannelCore() = default;

  /// These wait until it is worth trying again. `is_possible` is exact and `seems_possible` is
  /// cheap. They return false if it never will be, or not in time, and throw JobCancelled if the
  /// calling job is to stop.
  bool await_room(Condition seems_possible, Condition is_possible, Instant deadline);
  bool await_value(const ChannelUser& receiver, Condition seems_possible, Condition is_possible,
                   Instant deadline);

  [[nodiscard]] bool has_failed() const { return has_failed_.load(); }
  [[nodiscard]] bool has_unreceived_failure() const;
  /// Throws the error of a job whose values have all been received, if no receiver has had it.
  void throw_failure_in_turn(ChannelUser& receiver);
  /// For a receiver that has found no value.
  void throw_failure_instead_of_waiting(ChannelUser& receiver, bool waits_for_ever);

  [[nodiscard]] virtual bool is_closed() const = 0;
  /// The positions after the last value that was sent, and the last that was received.
  [[nodiscard]] virtual Position sent() const = 0;
  [[nodiscard]] virtual Position received() const = 0;

 private:
  struct Failure {
    std::exception_ptr error;
    Position after;
  };

  [[nodiscard]] std::size_t copies_of_this_job() const HODCART_REQUIRES(mutex_);
  [[nodiscard]] bool is_quiet_since_failure() const HODCART_REQUIRES(mutex_);
  [[nodiscard]] bool has_no_known_sender(const ChannelUser& receiver) const
      HODCART_REQUIRES(mutex_);
  [[nodiscard]] bool owes_failure(const ChannelUser& receiver) const HODCART_REQUIRES(mutex_);
  /// In the child of a fork it keeps no lists, whose entries and lock may be those of lost threads.
  [[nodiscard]] bool is_inherited() const;

  alignas(cache_line_pair) std::atomic<bool> has_failed_ = false;  // Whether a job has ever thrown.
  const std::uint64_t forks_;
  alignas(cache_line_pair) mutable Mutex mutex_;
  boost::intrusive::list<ChannelHandle> handles_ HODCART_GUARDED_BY(mutex_);
  boost::intrusive::list<ChannelUser> users_ HODCART_GUARDED_BY(mutex_);
  bool was_copied_ HODCART_GUARDED_BY(mutex_) = false;
  std::size_t copies_of_waiting_senders_ HODCART_GUARDED_BY(mutex_) = 0;

  std::list<Failure> unreceived_ HODCART_GUARDED_BY(mutex_);
  std::exception_ptr last_failure_ HODCART_GUARDED_BY(mutex_);
  std::uint32_t failures_ HODCART_GUARDED_BY(mutex_) = 0;
  Position sent_at_last_news_ HODCART_GUARDED_BY(mutex_) = 0;  // When one was last noted or thrown.
};

}  // namespace hodcart::detail
