// A sender that speaks the protocol by hand, and gets it wrong.

#include <hodcart/detail/nodes.hpp>

#include "ipc/processes.hpp"
#include "message.hpp"
#include "shared_memory.hpp"
#include "socket.hpp"
#include "support/child.hpp"

using namespace hodcart;
using namespace hodcart::detail::ipc;
using namespace testing;

namespace {

struct Rogue {
  static constexpr std::uint64_t segment_bytes = 1 << 16;

  explicit Rogue(const std::string& name) : socket(connect_to(name)) {}

  void say(const Notice& notice, int attached = -1) const {
    REQUIRE(post(socket, notice, attached) == Outcome::done);
  }
  void begin() const {
    say({.kind = Notice::Kind::hello, .id = 1}, lane_file.get());
    say({.kind = Notice::Kind::map, .id = 1, .bytes = segment_bytes}, segment.get());
  }
  [[nodiscard]] Lane& lane() const { return memory.as<Lane>(); }

  /// Sends 16 floats in the place that `reference` names, after `change` has had the bytes.
  void send(const Reference& reference, const std::function<void(Slot&)>& change = {}) const {
    Encoded message = encode(at::ones({16}), std::nullopt);
    Encoded::set_reference(message.bytes.data(), 0, reference);
    Slot& slot = lane().slots[lane().head];
    slot.bytes = message.bytes.size();
    std::ranges::copy(message.bytes, slot.data.begin());
    if (change) change(slot);
    ++lane().head;
  }

  hodcart::detail::Descriptor socket;
  hodcart::detail::Descriptor lane_file = new_memory_file(sizeof(Lane));
  hodcart::detail::Descriptor segment = new_memory_file(segment_bytes);
  Mapping memory{lane_file, 0, sizeof(Lane)};
};

constexpr Reference sound{.segment = 1, .bytes = 64};
constexpr std::size_t first_view = sizeof(std::uint32_t) + sizeof(Reference) + 1;

struct Misdeed {
  std::string error;
  std::function<void(const Rogue&)> commit;
};

Misdeed wrong_reference(std::string error, Reference reference) {
  return {std::move(error), [=](const Rogue& rogue) { rogue.begin(), rogue.send(reference); }};
}
Misdeed wrong_slot(std::string error, std::function<void(Slot&)> change) {
  return {std::move(error), [=](const Rogue& rogue) { rogue.begin(), rogue.send(sound, change); }};
}
Misdeed wrong_byte(std::string error, std::size_t place, char byte) {
  return wrong_slot(std::move(error), [=](Slot& slot) { slot.data[place] = byte; });
}
Misdeed wrong_notice(std::string error, Notice notice) {
  return {std::move(error),
          [=](const Rogue& rogue) { rogue.begin(), rogue.say(notice, rogue.segment.get()); }};
}

std::vector<Misdeed> misdeeds() {
  using Kind = Notice::Kind;
  return {
      {"protocol has version 7", [](const Rogue& rogue) { rogue.say({.version = 7}); }},
      {"did not begin with a greeting", [](const Rogue& rogue) { rogue.say({}); }},
      {"is missing", [](const Rogue& rogue) { rogue.say({.kind = Kind::hello}); }},
      {"in shared memory of 65536",
       [](const Rogue& rogue) { rogue.say({.kind = Kind::hello}, rogue.segment.get()); }},
      {"not sealed",
       [](const Rogue& rogue) {
         const hodcart::detail::Descriptor loose(memfd_create("loose", 0));
         grow(loose, sizeof(Lane));
         rogue.say({.kind = Kind::hello}, loose.get());
       }},
      {"only 4 bytes",
       [](const Rogue& rogue) { REQUIRE(write(rogue.socket.get(), &protocol_version, 4) == 4); }},
      {"claims to have sent 1025",
       [](const Rogue& rogue) { rogue.begin(), rogue.lane().head = lane_slots + 1; }},
      wrong_notice("twice", {.kind = Kind::map, .id = 1, .bytes = 4096}),
      wrong_notice("past the limit", {.kind = Kind::map, .id = 2, .bytes = ~0ULL}),
      wrong_notice("at offset", {.kind = Kind::map, .id = 2, .offset = ~4095ULL, .bytes = 8192}),
      wrong_notice("makes no sense", {.kind = Kind::unmap, .id = 2}),
      wrong_notice("makes no sense", {.kind = Kind{99}}),
      wrong_reference("not announced", {.segment = 2, .bytes = 64}),
      wrong_reference("no ticket", {.ticket = most_tickets, .segment = 1, .bytes = 64}),
      wrong_reference("at offset 4 ", {.segment = 1, .offset = 4, .bytes = 64}),
      wrong_reference("at offset 65536", {.segment = 1, .offset = 65536, .bytes = 64}),
      wrong_reference("in a segment of", {.segment = 1, .offset = 64, .bytes = ~0ULL}),
      wrong_reference("reaches past its storage", {.segment = 1, .bytes = 63}),
      wrong_reference("has not lent", {.is_returned = 1, .segment = ~0ULL, .bytes = 64}),
      wrong_slot("claims to have", [](Slot& slot) { slot.bytes = ~0ULL; }),
      wrong_slot("ends too soon", [](Slot& slot) { --slot.bytes; }),
      wrong_slot("goes on after", [](Slot& slot) { ++slot.bytes; }),
      wrong_byte("no storage 1", first_view, 1),
      wrong_byte("no dtype 127", first_view + 1, 127),
      wrong_byte("reaches past its storage", first_view + 3, 1),
      wrong_byte("no rank 65", first_view + 4, 65),
      wrong_slot("of the wrong kind",
                 [](Slot& slot) {
                   Value object = Object("int", {List()});
                   using hodcart::detail::ObjectNode;
                   hodcart::detail::object_node(object).form = ObjectNode::Form::big_integer;
                   const Encoded message = encode(object, std::nullopt);
                   slot.bytes =
                       std::ranges::copy(message.bytes, slot.data.begin()).out - slot.data.begin();
                 }),
      wrong_byte("no type 99", first_view + 7, 99),
  };
}

}  // namespace

TEST_CASE("a sender that gets anything wrong is dropped with the reason, and harms nobody") {
  const Footprint before = Footprint::at_rest();
  {
    const std::string name = new_name();
    std::optional<Departure> left;
    const Inbox inbox(name, {.on_leave = [&](const Departure& departure) { left = departure; }});
    const Outbox honest(name);
    for (const auto& [error, commit] : misdeeds()) {
      CAPTURE(error);
      const Rogue rogue(name);
      commit(rogue);
      REQUIRE(eventually([&] { return inbox.receive_for(0s) || left; }));
      REQUIRE((left && left->cause == Departure::Cause::dropped));
      check_contains(std::exchange(left, {})->error, error);
      honest.send(1);
      CHECK(next_in(inbox).as<int>() == 1);
    }
  }
  CHECK(before.comes_back());
}

TEST_CASE("what a sender got right before it was dropped stays good, and the drop is not silent") {
  const std::string name = new_name();
  const Inbox inbox(name);
  at::Tensor got;
  {
    const Rogue rogue(name);
    const Mapping data(rogue.segment, 0, Rogue::segment_bytes);
    data.as<float>() = 5;
    rogue.begin();
    rogue.send(sound);
    rogue.send({.segment = 2});
    REQUIRE(eventually([&] { return rogue.lane().wants_message != 0; }));
    got = next_tensor(inbox);
    check_contains(stderr_of([&] { inbox.receive_for(0s); }), "dropped process");
  }
  CHECK(total(got) == 5);
}
