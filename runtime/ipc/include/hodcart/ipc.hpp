#pragma once

// Values between the processes of one user, through shared memory. Any thread may make any of these
// calls. A job that waits in one holds its worker, and gets JobCancelled when it is asked to stop.
// In the child of a fork, the copy of an Inbox or Outbox throws Error when it is used.

#include <functional>
#include <hodcart/detail/signal.hpp>
#include <hodcart/handoff.hpp>
#include <hodcart/job_error.hpp>

namespace hodcart {

/// An uninitialised CPU tensor in shared memory. Its storage cannot be resized.
[[nodiscard]] at::Tensor shared_empty(at::IntArrayRef sizes, at::ScalarType dtype = at::kFloat);
/// The tensor itself if it is in shared memory, and otherwise a copy there.
[[nodiscard]] at::Tensor to_shared(const at::Tensor& tensor);
[[nodiscard]] bool is_shared(const at::Tensor& tensor);
/// For `LoaderOptions::allocator`. It lasts as long as the process.
[[nodiscard]] c10::Allocator* shared_allocator();

/// A sender that has left.
struct Departure {
  enum class Cause {
    closed,   ///< Its Outbox was destroyed.
    died,     ///< Its process ended first.
    dropped,  ///< The inbox could not accept what it sent.
  };

  int pid = 0;
  Cause cause = Cause::closed;
  /// Why it was dropped.
  std::string error{};
};

struct InboxOptions {
  /// Runs inside a `receive`, after that sender's last message. By default a sender that is dropped
  /// gets a line in the log.
  std::function<void(const Departure&)> on_leave{};
};

/// Receives from any number of Outboxes, each in turn and each in its own order.
class Inbox {
 public:
  /// Throws Error if this user has an open inbox of that name.
  explicit Inbox(std::string_view name, InboxOptions options = {});
  Inbox(Inbox&&) noexcept;
  Inbox& operator=(Inbox&&) noexcept;
  /// Messages that are still queued are dropped. Tensors that were received stay good.
  ~Inbox();

  /// Waits for a message. Gives nothing once the inbox is closed and empty.
  std::optional<Value> receive() const { return receive_until(detail::never); }
  template <class Rep, class Period>
  std::optional<Value> receive_for(std::chrono::duration<Rep, Period> timeout) const {
    return receive_until(detail::deadline_after(timeout));
  }

  /// Ends all sending, and frees the name. What was sent can still be received. It may be repeated.
  void close() const;
  /// Whether it is closed and empty, which tells its end from a timeout.
  [[nodiscard]] bool drained() const;

 private:
  class State;
  [[nodiscard]] State& state() const;
  std::optional<Value> receive_until(detail::Instant deadline) const;

  std::unique_ptr<State> state_;
};

struct OutboxOptions {
  /// How long the constructor waits for the inbox to appear.
  std::chrono::milliseconds connect_timeout{30'000};
  /// Messages that may be queued, from 1 to 1,024. Four or more that take 256 MiB also fill it.
  std::int64_t capacity = 1024;
};

/// One sender's queue to an Inbox.
class Outbox {
 public:
  /// Throws Error if the inbox does not appear in time.
  explicit Outbox(std::string_view name, const OutboxOptions& options = {});
  Outbox(Outbox&&) noexcept;
  Outbox& operator=(Outbox&&) noexcept;
  /// It does not wait: what was sent arrives all the same.
  ~Outbox();

  /// Waits while the queue is full. Tensors in shared memory go by reference, and others are
  /// copied. Throws Error, and sends nothing, if the inbox is gone or the value cannot travel.
  void send(const Value& value) const { send_until(value, std::nullopt, detail::never); }
  /// For `copy(x)` and `share(x)`.
  template <class T, Handoff Mode>
  void send(const detail::InMode<T, Mode>& marked) const {
    send_until(marked.value, Mode, detail::never);
  }

  /// Returns false if the queue stayed full.
  template <class Rep, class Period>
  bool send_for(const Value& value, std::chrono::duration<Rep, Period> timeout) const {
    return send_until(value, std::nullopt, detail::deadline_after(timeout));
  }
  template <class T, Handoff Mode, class Rep, class Period>
  bool send_for(const detail::InMode<T, Mode>& marked,
                std::chrono::duration<Rep, Period> timeout) const {
    return send_until(marked.value, Mode, detail::deadline_after(timeout));
  }

 private:
  class State;
  bool send_until(const Value& value, std::optional<Handoff> mode, detail::Instant deadline) const;

  std::unique_ptr<State> state_;
};

}  // namespace hodcart
