#include "socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

namespace hodcart::detail::ipc {
namespace {

struct Address {
  explicit Address(std::string_view name) {
    constexpr std::size_t longest = 80;
    if (name.empty() || name.size() > longest) {
      fail("an inbox's name has 1 to ", longest, " bytes, but ", quote(name), " has ", name.size());
    }
    const std::string path = concat('\0', "hodcart/", geteuid(), '/', name);
    bytes = offsetof(sockaddr_un, sun_path) + path.copy(local.sun_path, sizeof(local.sun_path));
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&local); }

  sockaddr_un local{AF_UNIX, {}};
  socklen_t bytes;
};

Descriptor new_socket() {
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made.is_open()) fail_with_errno("cannot make a socket");
  return made;
}

/// A Notice, its text, and room for exactly one descriptor.
struct Packet {
  Packet(const Notice& notice, std::string_view text)
      : parts{{{const_cast<Notice*>(&notice), sizeof(notice)},
               {const_cast<char*>(text.data()), text.size()}}} {
    header.msg_iov = parts.data();
    header.msg_iovlen = parts.size();
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  std::array<iovec, 2> parts;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Descriptor listen_as(std::string_view name) {
  const Address address(name);
  Descriptor listener = new_socket();
  if (bind(listener.get(), address.get(), address.bytes) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  if (errno != EADDRINUSE) fail_with_errno("cannot listen on a socket");
  return Descriptor();
}

Descriptor connect_to(std::string_view name) {
  const Address address(name);
  Descriptor connection = new_socket();
  if (connect(connection.get(), address.get(), address.bytes) == 0) return connection;
  if (errno != ECONNREFUSED && errno != EAGAIN) fail_with_errno("cannot connect a socket");
  return Descriptor();
}

std::optional<int> peer_of_this_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t bytes = sizeof(peer);
  const bool is_known = getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0;
  return is_known && peer.uid == geteuid() ? std::optional(peer.pid) : std::nullopt;
}

Outcome post(const Descriptor& socket, const Notice& notice, int attached,
             std::string_view text) noexcept {
  Packet packet(notice, text);
  if (attached < 0) {
    packet.header.msg_controllen = 0;
  } else {
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &attached, sizeof(int));
  }
  if (sendmsg(socket.get(), &packet.header, MSG_NOSIGNAL) >= 0) return Outcome::done;
  // A user may have only as many descriptors in flight as a process may have open.
  const bool passes =
      errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM;
  return passes ? Outcome::not_now : Outcome::hung_up;
}

Outcome peek(const Descriptor& socket, Letter& letter) {
  Packet packet(letter.notice, {letter.room.data(), letter.room.size()});
  ssize_t bytes = recvmsg(socket.get(), &packet.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
  // A peer that ends with notices unread is reported once, ahead of those that it had sent.
  if (bytes < 0 && errno == ECONNRESET) {
    bytes = recvmsg(socket.get(), &packet.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
  }
  if (bytes < 0) return errno == EAGAIN || errno == ENOMEM ? Outcome::not_now : Outcome::hung_up;

  int attached = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&attached, CMSG_DATA(rights), sizeof(int));
  }
  letter.attached = Descriptor(attached);
  if (bytes == 0) return Outcome::hung_up;
  if (letter.notice.version != protocol_version) {
    fail_unsupported("its protocol has version ", letter.notice.version, ", not ", protocol_version,
                     "; build both programs with one release of hodcart");
  }
  if (std::cmp_less(bytes, sizeof(Notice))) fail_damaged("its notice has only ", bytes, " bytes");
  if ((packet.header.msg_flags & MSG_CTRUNC) != 0) {
    // With room for one, the kernel gives the first of several.
    if (letter.attached.is_open()) fail_damaged("its notice has more than one descriptor");
    fail_system("there is no descriptor left for shared memory; raise the limit with ulimit -n");
  }
  letter.text_bytes = bytes - sizeof(Notice);
  return Outcome::done;
}

void discard(const Descriptor& socket) noexcept {
  char byte = 0;
  if (recv(socket.get(), &byte, 1, 0) < 0 && errno == ECONNRESET) recv(socket.get(), &byte, 1, 0);
}

}  // namespace hodcart::detail::ipc
