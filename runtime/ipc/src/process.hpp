#pragma once

// What a process has once: a lock, its ends of connections, and a thread that watches those.

#include <hodcart/detail/descriptor.hpp>
#include <memory>

#include "protocol.hpp"

namespace hodcart::detail::ipc {

/// Guards every Block, the heap and every Endpoint, and a fork waits for it. Nothing under it waits
/// for another process, runs a user's code, or drops a storage, whose deleter takes it.
class ProcessLock {
 public:
  ProcessLock();
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  /// Also destroys retired endpoints, and with the last of them the thread.
  ~ProcessLock();
};

/// The child of a fork has a new one. It needs no lock.
Token own_token();
/// Throws Error unless `what` was made in this process, whose token was then `maker`.
void refuse_inherited(Token maker, std::string_view what);

// All of the rest needs the lock.

/// How often this process and its ancestors have forked.
std::uint64_t fork_count() noexcept;

/// A socket and what depends on it. The process owns it until it retires.
class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() { close_socket(); }

  /// It is called again if it throws, which it may for lack of memory.
  virtual void on_readable() = 0;
  /// A while after anybody's `request_tick`.
  virtual void on_tick() noexcept {}
  /// In the child of a fork, once all sockets are closed: lets go of all that is the parent's.
  virtual void on_fork() noexcept = 0;

  virtual void collect_releases() noexcept {}
  virtual void forget_segment(std::uint64_t /*id*/) noexcept {}
  [[nodiscard]] virtual bool has_unread_from(Token /*sender*/) const noexcept { return false; }

  [[nodiscard]] bool is_retired() const { return is_retired_; }
  void close_socket() noexcept;
  /// A pause lasts until the next tick.
  void pause_watching(bool is_paused) noexcept;

 protected:
  [[nodiscard]] const Descriptor& socket() const { return socket_; }
  /// Throws Error if it cannot be watched.
  void set_socket(Descriptor socket);
  void retire() noexcept;

 private:
  Descriptor socket_;
  bool is_paused_ = false;
  bool is_retired_ = false;
};

/// Starts the thread, which an endpoint's constructor needs.
void expect_endpoint();
void adopt_endpoint(std::unique_ptr<Endpoint> endpoint);

template <class T, class... Args>
T& add_endpoint(Args&&... args) {
  expect_endpoint();
  auto endpoint = std::make_unique<T>(std::forward<Args>(args)...);
  T& added = *endpoint;
  adopt_endpoint(std::move(endpoint));
  return added;
}

void for_each_endpoint(c10::function_ref<void(Endpoint&)> visit);

/// An idle process has no timer. With no endpoint there is no tick.
void request_tick() noexcept;

}  // namespace hodcart::detail::ipc
