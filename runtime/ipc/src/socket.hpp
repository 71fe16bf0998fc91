#pragma once

// Local sockets that carry Notices and descriptors. No call here blocks.

#include <hodcart/detail/descriptor.hpp>
#include <optional>

#include "protocol.hpp"

namespace hodcart::detail::ipc {

// An inbox's address is abstract, so it is in no file system and goes with its socket. These two
// give a closed descriptor if the name is taken, or if nobody is there. They throw for a bad name.
Descriptor listen_as(std::string_view name);
Descriptor connect_to(std::string_view name);

/// The pid at the other end, or nothing if that is another user's.
std::optional<int> peer_of_this_user(const Descriptor& socket);

enum class Outcome { done, not_now, hung_up };

Outcome post(const Descriptor& socket, const Notice& notice, int attached = -1,
             std::string_view text = {}) noexcept;

struct Letter {
  [[nodiscard]] std::string_view text() const { return {room.data(), text_bytes}; }

  Notice notice;
  Descriptor attached;
  std::array<char, 512> room{};
  std::size_t text_bytes = 0;
};

/// The next Notice, which stays the next until `discard`. Throws Error for what is no Notice of
/// this version, and one of the kind `system` if the process has no room for its descriptor.
Outcome peek(const Descriptor& socket, Letter& letter);
void discard(const Descriptor& socket) noexcept;

}  // namespace hodcart::detail::ipc
