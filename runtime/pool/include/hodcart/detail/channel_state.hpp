#pragma once

#include <hodcart/detail/carry.hpp>
#include <hodcart/detail/channel_core.hpp>
#include <hodcart/job.hpp>
#include <hodcart/job_error.hpp>

namespace hodcart::detail {

std::size_t checked_channel_capacity(std::int64_t capacity);

template <class T>
class ChannelState final : public ChannelCore {
 public:
  ChannelState(std::int64_t capacity, Handoff handoff)
      : handoff_(handoff), ring_(checked_channel_capacity(capacity)) {}

  /// The value is written only once it has a slot, so a send that finds none leaves it whole.
  template <class Arg>
  bool send(Arg&& value, Instant deadline) {
    user(ChannelEnd::sending);
    Aftermath aftermath;
    const auto write = [&](void* place) noexcept {
      Element& element = *::new (place) Element;
      try {
        Writer writer(handoff_);
        writer.has_one_value = OneOf<T, Value, Dict, List, Tuple>;
        element.emplace(writer, std::forward<Arg>(value));
        writer.finish();
      } catch (...) {
        element.reset();
        aftermath.error = std::current_exception();
      }
      if (not_empty.has_sleepers()) aftermath.held = weak_from_this().lock();
    };
    while (!ring_.push(write)) {
      if (is_closed()) return false;
      const auto seems_possible = [&] { return ring_.seems_writable() || is_closed(); };
      const auto is_possible = [&] { return !ring_.is_full() || is_closed(); };
      if (!await_room(seems_possible, is_possible, deadline)) return false;
    }
    aftermath.finish(&ChannelCore::not_empty);
    return true;
  }

  std::optional<T> receive(const ChannelHandle& handle, Instant deadline) {
    ChannelUser& receiver = user(ChannelEnd::receiving);
    receiver.handle = &handle;
    handle.note_receiving();
    std::optional<T> value;
    while (!value) {
      Aftermath aftermath;
      const auto read = [&](Element& element) noexcept {
        try {
          if (element) value.emplace(element->open());
        } catch (...) {
          aftermath.error = std::current_exception();
        }
        if (not_full.has_sleepers()) aftermath.held = weak_from_this().lock();
      };
      if (has_failed()) throw_failure_in_turn(receiver);
      if (ring_.pop(read)) {
        aftermath.finish(&ChannelCore::not_full);
        continue;
      }
      const bool has_ended = seems_drained();  // First, since a failure comes before a close.
      if (has_failed()) throw_failure_instead_of_waiting(receiver, deadline == never && !has_ended);
      const auto seems_possible = [&] { return ring_.seems_readable() || seems_drained(); };
      const auto is_possible = [&] { return !ring_.is_empty() || is_closed(); };
      if (has_ended || !await_value(receiver, seems_possible, is_possible, deadline)) break;
    }
    return value;
  }

  void close() {
    const auto held = shared_from_this();
    ring_.close();
    was_closed_.store(true);
    not_empty.notify_all();
    not_full.notify_all();
  }
  [[nodiscard]] bool is_closed() const override { return ring_.is_closed(); }
  [[nodiscard]] bool is_drained() const {
    return ring_.is_closed() && ring_.is_empty() && !has_unreceived_failure();
  }

 private:
  using Element = std::optional<Parcel<T>>;  // Empty if its send threw.

  [[nodiscard]] Position sent() const override { return ring_.end(); }
  [[nodiscard]] Position received() const override { return ring_.begin(); }
  [[nodiscard]] bool seems_drained() const { return was_closed_.load() && ring_.is_empty(); }

  alignas(cache_line_pair) const Handoff handoff_;
  std::atomic<bool> was_closed_ = false;  // Receivers poll it, to leave the senders' line alone.
  Ring<Element> ring_;
};

}  // namespace hodcart::detail
