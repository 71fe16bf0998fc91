#pragma once

#include <hodcart/detail/carry.hpp>
#include <hodcart/detail/ring.hpp>
#include <hodcart/detail/signal.hpp>
#include <hodcart/job.hpp>
#include <hodcart/job_error.hpp>

namespace hodcart::detail {

std::size_t checked_channel_capacity(std::int64_t capacity);

/// Waits until it is worth trying again. `is_possible` is exact and `seems_possible` is cheap.
/// Returns false if the deadline has passed, and throws JobCancelled if the calling job is to stop.
bool await_channel(Signal& signal, Condition seems_possible, Condition is_possible,
                   Instant deadline);

/// Once a slot is filled or freed, the other side may go on and destroy the channel. So a thread
/// looks for sleepers while it still has the slot, and holds the channel only if it must wake one.
template <class T>
class ChannelState : public std::enable_shared_from_this<ChannelState<T>> {
 public:
  ChannelState(std::int64_t capacity, Handoff handoff)
      : handoff_(handoff), ring_(checked_channel_capacity(capacity)) {}

  /// The value is written only once it has a slot, so a send that finds none leaves it whole.
  template <class Arg>
  bool send(Arg&& value, Instant deadline) {
    Aftermath aftermath;
    const auto write = [&](void* place) noexcept {
      Element& element = *::new (place) Element;
      try {
        Writer writer(handoff_);
        element.emplace(writer, std::forward<Arg>(value));
        writer.finish();
      } catch (...) {
        element.reset();
        aftermath.error = std::current_exception();
      }
      if (not_empty_.has_sleepers()) aftermath.held = this->weak_from_this().lock();
    };
    while (!ring_.push(write)) {
      if (is_closed()) return false;
      const auto seems_possible = [&] { return ring_.seems_writable() || is_closed(); };
      const auto is_possible = [&] { return !ring_.is_full() || is_closed(); };
      if (!await_channel(not_full_, seems_possible, is_possible, deadline)) return false;
    }
    aftermath.finish(&ChannelState::not_empty_);
    return true;
  }

  std::optional<T> receive(Instant deadline) {
    std::optional<T> value;
    while (!value) {
      Aftermath aftermath;
      const auto read = [&](Element& element) noexcept {
        try {
          if (element) value.emplace(element->open());
        } catch (...) {
          aftermath.error = std::current_exception();
        }
        if (not_full_.has_sleepers()) aftermath.held = this->weak_from_this().lock();
      };
      const auto seems_possible = [&] { return ring_.seems_readable() || seems_drained(); };
      const auto is_possible = [&] { return !ring_.is_empty() || is_closed(); };
      if (ring_.pop(read)) {
        aftermath.finish(&ChannelState::not_full_);
      } else if (seems_drained() ||
                 !await_channel(not_empty_, seems_possible, is_possible, deadline)) {
        break;
      }
    }
    return value;
  }

  void close() {
    const auto held = this->shared_from_this();
    ring_.close();
    was_closed_.store(true);
    not_empty_.notify_all();
    not_full_.notify_all();
  }
  [[nodiscard]] bool is_closed() const { return ring_.is_closed(); }
  [[nodiscard]] bool is_drained() const { return ring_.is_closed() && ring_.is_empty(); }

 private:
  using Element = std::optional<Parcel<T>>;  // Empty if its send threw.

  struct Aftermath {
    void finish(Signal ChannelState::* signal) {
      if (held) ((*held).*signal).notify_one();
      if (error) std::rethrow_exception(error);
    }
    std::shared_ptr<ChannelState> held;
    std::exception_ptr error;
  };

  [[nodiscard]] bool seems_drained() const { return was_closed_.load() && ring_.is_empty(); }

  const Handoff handoff_;
  std::atomic<bool> was_closed_ = false;  // Receivers poll it, to leave the senders' line alone.
  Ring<Element> ring_;
  alignas(cache_line_pair) Signal not_empty_;
  alignas(cache_line_pair) Signal not_full_;
};

}  // namespace hodcart::detail
