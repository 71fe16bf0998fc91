#include "listener.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace hodcart::detail::ipc {

Incoming* Listener::next_with_news() {
  for (std::size_t i = 0; i < senders_.size(); ++i, ++turn_) {
    if (turn_ >= senders_.size()) turn_ = 0;
    Incoming* sender = senders_[turn_];
    if (sender->has_message() || sender->has_left()) return sender;
  }
  return nullptr;
}

Listener::QuietLanes Listener::quiet_lanes() const {
  QuietLanes lanes;
  for (const Incoming* sender : senders_) {
    if (auto lane = sender->quiet_lane()) lanes.push_back(std::move(*lane));
  }
  return lanes;
}

void Listener::ask_for_messages() {
  for (Incoming* sender : senders_) sender->ask_for_message();
}

void Listener::remove(Incoming& sender) noexcept {
  std::erase(senders_, &sender);
  sender.detach();
}

bool Listener::is_drained() {
  return is_closed() && std::ranges::none_of(senders_, &Incoming::has_message);
}

void Listener::close() noexcept {
  // A child that has just been forked may still have its copy of the socket.
  shutdown(socket().get(), SHUT_RDWR);
  close_socket();
  for (Incoming* sender : senders_) sender->seal();
  ring(bell());
}

void Listener::destroy() noexcept {
  close();
  for (Incoming* sender : std::exchange(senders_, {})) sender->detach();
  retire();
}

void Listener::on_readable() {
  if (senders_.size() == senders_.capacity()) senders_.reserve(2 * senders_.size() + 1);
  Descriptor connection(accept4(socket().get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!connection.is_open()) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    // Out of descriptors. The sender stays in line.
    return pause_watching(true);
  }
  const std::optional<int> pid = peer_of_this_user(connection);
  if (!pid) return;
  try {
    senders_.push_back(&add_endpoint<Incoming>(std::move(connection), *pid, *this));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it sees a hang-up, and connects again.
  }
}

void Listener::on_fork() noexcept {
  bell_file_ = Descriptor();
  bell_ = Mapping();
}

}  // namespace hodcart::detail::ipc
