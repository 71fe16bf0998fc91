// Who holds shared memory, and when it is used again.

#include <hodcart/loader.hpp>
#include <set>

#include "ipc/processes.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// Takes and writes so many blocks of this size that any which is free will be among them.
void churn(std::int64_t bytes) {
  std::vector<at::Tensor> taken(2 + 4 * mib / bytes);
  for (at::Tensor& tensor : taken) tensor = shared_bytes(bytes, 250);
}

bool makes_less_than(std::int64_t bytes) {
  return eventually([&] { return Footprint::now().bytes_made < bytes; });
}

}  // namespace

#define EACH_SIZE GENERATE(as<std::int64_t>(), 4096, 4 * mib)

TEST_CASE("both sides see each other's writes, and views of one storage stay so") {
  const std::string name = new_name();
  const Board board;
  const Inbox inbox(name);
  Child sender([&] {
    const Outbox outbox(name);
    const at::Tensor table = shared_empty({4, 1000}).zero_();
    outbox.send(Dict{{"table", table}, {"row", table[2]}});
    outbox.send(share(table[3]));
    outbox.send(copy(table));
    board.await(1);
    DEMAND(total(table[2]) == 1000);
    table[3].fill_(2);
  });
  const Value got = next_in(inbox);
  const at::Tensor later = next_tensor(inbox);
  const at::Tensor copied = next_tensor(inbox);
  const auto table = got["table"].as<at::Tensor>();
  CHECK((table.is_alias_of(got["row"].as<at::Tensor>()) && table.is_alias_of(later)));
  got["row"].as<at::Tensor>().fill_(1);
  board.reach(1);
  REQUIRE(sender.succeeds());
  CHECK(total(later) == 2000);
  CHECK(total(copied) == 0);
}

TEST_CASE("a tensor goes back to its maker by reference, and to a third process by copy") {
  const std::string maker = new_name();
  const std::string borrower = new_name();
  const std::string third = new_name();
  const Inbox inbox(maker);
  Child bystander([&] { DEMAND(has_bytes(next_in(Inbox(third)), 100, 1)); });
  Child child([&] {
    const at::Tensor got = next_tensor(Inbox(borrower));
    const Outbox onward(third);
    DEMAND(message_of([&] { onward.send(got); }).find("hodcart::copy(x)") != std::string::npos);
    onward.send(copy(got));
    Outbox(maker).send(with_bytes(got, 2).slice(0, 10));
  });
  const at::Tensor own = shared_bytes(100, 1);
  Outbox(borrower).send(own);
  const at::Tensor back = next_tensor(inbox);
  CHECK((back.is_alias_of(own) && back.storage_offset() == 10 && has_bytes(own, 100, 2)));
  CHECK((child.succeeds() && bystander.succeeds()));
}

TEST_CASE("a tensor that only a dead borrower's message holds comes back whole") {
  const std::int64_t bytes = EACH_SIZE;
  const Footprint before = Footprint::at_rest();
  {
    const std::string maker = new_name();
    const std::string borrower = new_name();
    const Inbox inbox(maker);
    Child child([&] {
      const Inbox lent(borrower);
      const Outbox back(maker);
      back.send(with_bytes(next_tensor(lent), 2));
      raise(SIGKILL);
    });
    const Outbox outbox(borrower);
    outbox.send(shared_bytes(bytes, 1));
    child.wait();
    CHECK_ERROR(system, "is gone", outbox.send(0));
    churn(bytes);
    CHECK(has_bytes(next_in(inbox), bytes, 2));
  }
  CHECK(before.comes_back());
}

TEST_CASE("a tensor that is held is never overwritten, whatever ends") {
  enum class Ends { nothing, outbox, inbox, sender };
  const Ends ends = GENERATE(Ends::nothing, Ends::outbox, Ends::inbox, Ends::sender);
  const std::int64_t bytes = EACH_SIZE;
  const Footprint before = Footprint::at_rest();
  {
    const std::string name = new_name();
    const Board board;
    std::optional<Inbox> inbox(name);
    Child sender([&] {
      std::optional<Outbox> outbox(name);
      outbox->send(Tuple{private_bytes(bytes, 1), shared_bytes(bytes, 2)});
      if (ends == Ends::outbox) outbox.reset();
      board.await(1);
      if (ends == Ends::inbox) message_of([&] { outbox->send(0); });
      churn(bytes);
      board.reach(2);
      pause();
    });
    const Value held = next_in(*inbox);
    if (ends == Ends::inbox) inbox.reset();
    board.reach(1);
    board.await(2);
    if (ends == Ends::sender) sender.kill();
    CHECK((has_bytes(held[0], bytes, 1) && has_bytes(held[1], bytes, 2)));
  }
  CHECK(before.comes_back());
}

TEST_CASE("a death releases that process's holds, and no others") {
  const std::array names{new_name(), new_name()};
  const Board board;
  Child victim([&] {
    const Value held = next_in(Inbox(names[0]));
    board[1] = 1;
    pause();
  });
  Child survivor([&] {
    Value held = next_in(Inbox(names[1]));
    board.await(1);
    DEMAND(has_bytes(held, 8 * mib, 1));
    held = Value();
    board.await(2);
  });
  const Outbox to_victim(names[0]);
  const Outbox to_survivor(names[1]);
  {
    const at::Tensor both = shared_bytes(8 * mib, 1);
    to_victim.send(Tuple{both, shared_bytes(8 * mib, 2)});
    to_survivor.send(both);
  }
  REQUIRE(eventually([&] { return board[1] == 1; }));
  CHECK(Footprint::now().bytes_made >= 16 * mib);
  victim.kill();
  CHECK(makes_less_than(9 * mib));
  churn(8 * mib);
  board.reach(1);
  CHECK(makes_less_than(mib));
  board.reach(2);
  CHECK(survivor.succeeds());
}

TEST_CASE("a forked child keeps what it inherits, after its parent lets go") {
  const std::int64_t bytes = EACH_SIZE;
  const std::string name = new_name();
  const Board board;
  const Inbox inbox(name);
  const Outbox keeps_memory_for_reuse(name);
  Child sender([&] {
    const Outbox outbox(name);
    outbox.send(shared_bytes(bytes, 1));
    board.await(1);
    outbox.send(0);
    churn(bytes);
  });
  at::Tensor received = next_tensor(inbox);
  at::Tensor own = shared_bytes(bytes, 2);
  Child heir([&] {
    const at::Tensor fresh = shared_bytes(bytes, 3);
    board.await(2);
    DEMAND(has_bytes(received, bytes, 1) && has_bytes(own, bytes, 2) && has_bytes(fresh, bytes, 3));
    Outbox(name).send(share(own));
  });
  received = own = at::Tensor();
  churn(bytes);
  board.reach(1);
  REQUIRE(sender.succeeds());
  CHECK(next_in(inbox).as<int>() == 0);
  board.reach(2);
  REQUIRE(heir.succeeds());
  CHECK(has_bytes(next_in(inbox), bytes, 2));
}

TEST_CASE("a child keeps its dead parent's tensors, but neither its name nor its connections") {
  const std::int64_t bytes = EACH_SIZE;
  const std::string name = new_name();
  const Board board;
  Child receiver([&] {
    const Inbox inbox(name);
    const Value held = next_in(inbox);
    if (fork() == 0) {
      board.reach(1);
      board.await(2);
      board.reach(has_bytes(held, bytes, 1) ? 3 : 4);
      _exit(0);
    }
    pause();
  });
  const Outbox outbox(name);
  outbox.send(shared_bytes(bytes, 1));
  board.await(1);
  receiver.kill();
  CHECK_ERROR(system, "its process has ended", outbox.send(2));
  CHECK_NOTHROW(Inbox(name));
  churn(bytes);
  board.reach(2);
  board.await(3);
  CHECK(board[0] == 3);
}

TEST_CASE("a steady stream uses its memory again, and an idle sender gives it up") {
  const std::string name = new_name();
  const Board board;
  Child receiver([&] {
    const Inbox inbox(name);
    std::set<const void*> places;
    for (int i = 0; i < 100; ++i) {
      const at::Tensor got = next_tensor(inbox);
      DEMAND(has_bytes(got, 2 * mib, i));
      places.insert(got.const_data_ptr());
    }
    DEMAND(places.size() <= 6);
    board.await(1);
    DEMAND(eventually([] { return Footprint::now().mappings == 2; }));  // The bell and the lane.
  });
  const Outbox outbox(name, {.capacity = 2});
  for (int i = 0; i < 100; ++i) outbox.send(private_bytes(2 * mib, i));
  CHECK(makes_less_than(mib));
  board.reach(1);
  CHECK(receiver.succeeds());
}

TEST_CASE("messages that an inbox never read are released when it is destroyed") {
  const std::string name = new_name();
  const Board board;
  Child receiver([&] {
    std::optional<Inbox> inbox(name);
    const Value kept = next_in(*inbox);
    board.await(1);
    inbox.reset();
    board.await(2);
    DEMAND(has_bytes(kept, 100, 1));
  });
  const Outbox outbox(name);
  outbox.send(private_bytes(100, 1));
  outbox.send(private_bytes(8 * mib, 2));
  board.reach(1);
  CHECK(makes_less_than(mib));
  board.reach(2);
  CHECK(receiver.succeeds());
}

TEST_CASE("one process loads for several, and no batch changes while any of them holds it") {
  constexpr std::int64_t batches = 200;
  constexpr std::int64_t row_bytes = 32 << 10;
  const std::array names{new_name(), new_name()};
  const auto train = [&](int trainer) {
    const Inbox inbox(names[trainer]);
    std::map<std::int64_t, at::Tensor> held;
    for (std::int64_t i = 0; i < batches; ++i) {
      held[i] = next_tensor(inbox);
      std::erase_if(held, [&](const auto& entry) { return entry.first + 3 + 20 * trainer < i; });
      for (const auto& [index, batch] : held) DEMAND(has_bytes(batch, 2 * row_bytes, index));
    }
  };
  Child quick([&] { train(0); });
  Child hoarder([&] { train(1); });
  const std::array outboxes{Outbox(names[0], {.capacity = 2}), Outbox(names[1], {.capacity = 2})};
  const auto rows = make_dataset(2 * batches, {{"x", at::kByte, {row_bytes}}},
                                 [](Row& row) { with_bytes(row.tensor("x"), row.index() / 2); });
  const Loader loader(rows, {.batch_size = 2, .workers = 2, .allocator = shared_allocator()});
  std::set<const void*> places;
  for (const Batch& batch : loader.epoch(0)) {
    places.insert(batch["x"].const_data_ptr());
    for (const Outbox& outbox : outboxes) outbox.send(share(batch["x"]));
  }
  CHECK((quick.succeeds() && hoarder.succeeds()));
  CHECK(places.size() < batches / 2);
}
