#pragma once

#include <hodcart/detail/carry.hpp>
#include <memory>
#include <typeinfo>

namespace hodcart {

class Message;

namespace detail {

struct Payload {
  virtual ~Payload() = default;
  const std::type_info* types = nullptr;
};

template <class... Types>
struct PayloadOf final : Payload {
  template <class... Args>
  explicit PayloadOf(Writer& writer, Args&&... args)
      : parcels{Parcel<Types>(writer, std::forward<Args>(args))...} {
    writer.finish();
    types = &typeid(void(Types...));
  }
  std::tuple<Parcel<Types>...> parcels;
};

[[noreturn]] void throw_wrong_unpack(const Payload* payload, const std::type_info& asked);

}  // namespace detail

/// Writes the arguments into a message. Throws Error if `mode` is copy and one of them cannot be
/// copied; nothing stays retained then.
template <class... Args>
[[nodiscard]] Message pack(Handoff mode, Args&&... args);

/// Reads a message, once. Throws Error, and leaves the message unread, unless `Types` are the types
/// that were packed.
template <class... Types>
[[nodiscard]] std::tuple<Types...> unpack(Message&& message);

/// Values on their way to another thread. It owns what it retained until it is read or destroyed.
class Message {
 public:
  Message() = default;

  /// True before anything is packed, and after the message is read or moved from.
  [[nodiscard]] bool empty() const { return payload_ == nullptr; }

 private:
  template <class... Args>
  friend Message pack(Handoff mode, Args&&... args);
  template <class... Types>
  friend std::tuple<Types...> unpack(Message&& message);

  std::unique_ptr<detail::Payload> payload_;
};

template <class... Args>
Message pack(Handoff mode, Args&&... args) {
  detail::Writer writer(mode);
  Message message;
  message.payload_ = std::make_unique<detail::PayloadOf<detail::Delivered<Args>...>>(
      writer, std::forward<Args>(args)...);
  return message;
}

template <class... Types>
std::tuple<Types...> unpack(Message&& message) {
  const std::type_info& asked = typeid(void(Types...));
  if (message.empty() || *message.payload_->types != asked) {
    detail::throw_wrong_unpack(message.payload_.get(), asked);
  }
  const auto payload = std::move(message.payload_);
  return std::apply(
      [](auto&... parcels) { return std::tuple<Types...>{parcels.open()...}; },
      static_cast<detail::PayloadOf<std::remove_const_t<Types>...>&>(*payload).parcels);
}

}  // namespace hodcart
