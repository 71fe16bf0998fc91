#pragma once

#include <hodcart/detail/channel_state.hpp>
#include <hodcart/handoff.hpp>

namespace hodcart {

/// A bounded queue between threads. Copies of it are one channel, and any thread may call any
/// method. Values travel by the handoff table, and those of one sender keep their order.
///
/// A job that waits here holds its worker, and gets JobCancelled when it is asked to stop. If a job
/// that holds an open channel throws, receivers get what was sent and then its error.
template <class T>
class Channel {
  static_assert(
      std::same_as<T, detail::Delivered<T>>,
      "hodcart: a Channel holds plain values; its mode is an argument of its constructor");
  template <class Rep, class Period>
  using Timeout = std::chrono::duration<Rep, Period>;

 public:
  /// Throws Error unless `capacity` is from 1 to 2^31.
  explicit Channel(std::int64_t capacity, Handoff handoff = Handoff::share)
      : handle_(std::make_shared<detail::ChannelState<T>>(capacity, handoff)) {}
  // No move, so that a channel is never null.
  Channel(const Channel&) = default;
  Channel& operator=(const Channel&) = default;

  /// Waits while the channel is full. Returns false once it is closed, or once the calling job has
  /// the only copy of it and would wait. A send that returns false, or is cancelled, leaves its
  /// argument whole.
  bool send(const T& value) const { return state().send(value, detail::never); }
  bool send(T&& value) const { return state().send(std::move(value), detail::never); }
  /// Never waits. Returns false if it is full or closed.
  bool try_send(const T& value) const { return state().send(value, {}); }
  bool try_send(T&& value) const { return state().send(std::move(value), {}); }
  template <class Rep, class Period>
  bool send_for(const T& value, Timeout<Rep, Period> timeout) const {
    return state().send(value, detail::deadline_after(timeout));
  }
  template <class Rep, class Period>
  bool send_for(T&& value, Timeout<Rep, Period> timeout) const {
    return state().send(std::move(value), detail::deadline_after(timeout));
  }

  /// Waits for a value. Gives nothing once the channel is closed and empty.
  std::optional<T> receive() const { return state().receive(handle_, detail::never); }
  std::optional<T> try_receive() const { return state().receive(handle_, {}); }
  template <class Rep, class Period>
  std::optional<T> receive_for(Timeout<Rep, Period> timeout) const {
    return state().receive(handle_, detail::deadline_after(timeout));
  }

  /// Ends all sending. What was sent can still be received. It may be repeated.
  void close() const { state().close(); }
  [[nodiscard]] bool closed() const { return state().is_closed(); }
  /// Whether it is closed and empty, which tells its end from a timeout.
  [[nodiscard]] bool drained() const { return state().is_drained(); }

 private:
  [[nodiscard]] detail::ChannelState<T>& state() const {
    return static_cast<detail::ChannelState<T>&>(handle_.core());
  }

  detail::ChannelHandle handle_;
};

/// \cond
template <class T>
inline constexpr bool detail::passes_as_is<Channel<T>> = true;
/// \endcond

}  // namespace hodcart
