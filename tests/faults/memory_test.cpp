#include <hodcart/channel.hpp>

#include <hodcart/files.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/loader.hpp>

#include "ipc/processes.hpp"
#include "loader/blocked.hpp"
#include "scarce_memory.hpp"
#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::Shortage;

namespace {

/// Makes each of the action's allocations fail in turn, and calls `check(threw)` after each run.
void at_each_allocation(const std::function<void()>& action,
                        const std::function<void(bool threw)>& check) {
  for (const Shortage shortage : {Shortage::passing, Shortage::lasting}) {
    action();  // libtorch sets much up on first use, and does not survive a failure there.
    check(false);
    long allowed = 0;
    for (bool failed = true; failed; ++allowed) {
      bool threw = false;
      testing::stderr_of([&] {
        failed = testing::with_failing_new(allowed, shortage, [&] {
          try {
            action();
          } catch (const std::exception&) {
            threw = true;
          }
        });
      });
      CAPTURE(allowed, shortage);
      REQUIRE((failed || !threw));
      check(threw);
    }
    CHECK(allowed > 1);
  }
}

Value nested(const at::Tensor& tensor) {
  const Hash hash;
  hash.set("a key that is too long for a short string", tensor);
  const Vec vec;
  vec.push_back(tensor);
  Value value = Dict{{"hash", hash}, {"vec", vec}, {"tuple", Tuple{tensor, 1}}};
  for (int depth = 0; depth < 70; ++depth) value = List{value};
  return Object("nn.Thing", {}, Dict{{"deep", value}});
}

}  // namespace

TEST_CASE("packing and unpacking release every reference, whichever allocation fails") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor tensor = at::ones({3});
  double sum = 0;
  at_each_allocation(
      [&] {
        Message message = pack(mode, std::vector{tensor, tensor}, nested(tensor));
        const auto [tensors, value] = unpack<std::vector<at::Tensor>, Value>(std::move(message));
        sum = tensors[1].const_data_ptr<float>()[2];
      },
      [&](bool threw) {
        REQUIRE((threw || sum == 1));
        REQUIRE(tensor.use_count() == 1);
        REQUIRE(tensor.storage().use_count() == 1);
        sum = 0;
      });
}

TEST_CASE("a job runs or an error is thrown, whichever allocation fails, and the pool lives on") {
  Pool pool({.workers = GENERATE(0, 2), .handoff = EACH_HANDOFF});
  const at::Tensor tensor = at::ones({3});
  const auto echo = [](std::vector<at::Tensor> tensors, std::array<char, 200> /*large*/) {
    return tensors;
  };
  const auto work = [&] { return job(echo, std::vector{tensor}, std::array<char, 200>()); };
  std::size_t results = 0;
  const auto count = [&](const std::vector<at::Tensor>& tensors) { results += tensors.size(); };
  at_each_allocation(
      [&] {
        pool.addjob(work(), count);
        pool.worker(0).addjob(work(), count);
        count(pool.submit(work()).get());
        count(pool.broadcast(work()).back());
        pool.synchronize();
      },
      [&](bool threw) {
        REQUIRE((threw || results == 4));
        try {
          pool.synchronize();
        } catch (const std::exception&) {
          REQUIRE(threw);
        }
        REQUIRE_FALSE(pool.haserror());
        REQUIRE(tensor.use_count() == 1);
        results = 0;
      });
}

TEST_CASE("futures, loops and channels give their results or throw, whichever allocation fails") {
  Pool pool(GENERATE(0, 2));
  const at::Tensor tensor = at::ones({3});
  std::atomic<std::int64_t> results = 0;
  at_each_allocation(
      [&] {
        std::vector<Future<at::Tensor>> futures;
        futures.push_back(pool.submit([held = tensor] { return held; }));
        futures.push_back(pool.background().submit([] {}).then([held = tensor] { return held; }));
        wait_any(futures);
        results += std::ssize(when_all(std::move(futures)).get());
        pool.parallel_for(0, 3, [&](auto begin, auto end) { results += end - begin; });
        const Channel<List> channel(1);
        channel.send(List{tensor});
        results += std::ssize(*channel.receive());
      },
      [&](bool threw) {
        REQUIRE((threw || results == 6));
        testing::message_of<std::exception>([&] { pool.synchronize(); });
        REQUIRE(tensor.use_count() == 1);
        results = 0;
      });
}

TEST_CASE("jobs past the capacity are run or refused, whichever allocation fails") {
  int added = 0;
  std::atomic<int> ran = 0;
  int called = 0;
  at_each_allocation(
      [&] {
        Pool pool({.workers = 1, .capacity = 2});
        pool.addjob([] {},
                    [&] {
                      for (; added < 30; ++added) pool.addjob([&] { ++ran; }, [&] { ++called; });
                    });
        pool.terminate();
      },
      [&](bool threw) {
        REQUIRE((threw || (ran == 30 && called == 30)));
        REQUIRE(ran <= added);
        added = ran = called = 0;
      });
}

TEST_CASE("an epoch is whole or throws, whichever allocation fails") {
  const int workers = GENERATE(0, 2);
  std::int64_t sum = 0;
  at_each_allocation(
      [&] {
        const Loader loader(testing::numbered(7), {.batch_size = 3, .workers = workers});
        for (const Batch& batch : loader.epoch(0)) {
          for (const std::int64_t index : testing::elements(batch["index"])) sum += index;
        }
      },
      [&](bool threw) {
        REQUIRE((threw || sum == 21));
        sum = 0;
      });
}

TEST_CASE("a streamed mix of blocks is whole or throws, whichever allocation fails") {
  using testing::Blocked;
  const int workers = GENERATE(0, 2);
  std::int64_t sum = 0;
  at_each_allocation(
      [&] {
        const auto dataset = mix({{concat(
            {subset(std::make_shared<Blocked>(testing::Indices{2, 2, 2}, 48), {5, 0, 3, 1})})}});
        for (const Batch& batch : Loader(dataset, {.batch_size = 3, .workers = workers}).epoch(0)) {
          for (const std::int64_t index : testing::elements(batch["index"])) sum += index;
        }
      },
      [&](bool threw) {
        REQUIRE((threw || sum == 9));
        sum = 0;
      });
}

TEST_CASE("a message to another process arrives once or is refused, whichever allocation fails") {
  const testing::Footprint before = testing::Footprint::at_rest();
  {
    const std::string here = testing::new_name();
    const std::string there = testing::new_name();
    const Inbox inbox(here);
    const testing::Child echo([&] {
      const Inbox questions(there);
      const Outbox answers(here);
      while (const auto got = questions.receive()) answers.send(Tuple{*got, at::ones({3})});
    });
    const Outbox steady(there);
    const bool connects = GENERATE(false, true);
    const at::Tensor tensor = at::ones({3});
    bool was_sent = false;
    Value got;
    at_each_allocation(
        [&] {
          const List message{tensor, to_shared(tensor), std::string(600, 'x')};
          if (connects) {
            const Inbox another(here + "-too");
            Outbox(there).send(message);
          } else {
            steady.send(message);
          }
          was_sent = true;
          got = *inbox.receive();
        },
        [&](bool /*threw*/) {
          if (was_sent && got.is_none()) got = testing::next_in(inbox);
          if (was_sent) {
            REQUIRE(testing::total(got[0][0].as<at::Tensor>() + got[0][1].as<at::Tensor>() +
                                   got[1].as<at::Tensor>()) == 9);
          }
          REQUIRE(tensor.use_count() == 1);
          was_sent = false;
          got = Value();
        });
    steady.send(0);
    REQUIRE(testing::next_in(inbox)[0].as<int>() == 0);
  }
  CHECK(before.comes_back());
}

TEST_CASE("a save is whole and a load is whole or throws, whichever allocation fails") {
  const testing::Folder folder;
  const auto path = folder / GENERATE("m.pt", "m.t7", "m.safetensors", "m.npz");
  const Dict state{{"w", at::ones({3})}, {"inner", Dict{{"b", at::zeros({2})}}}};
  Value loaded;
  at_each_allocation(
      [&] {
        save(state, path);
        loaded = load(path);
      },
      [&](bool threw) {
        REQUIRE((threw || loaded.as<Dict>().size() == 2));
        REQUIRE(testing::total(load(path)["w"].as<at::Tensor>()) == 3);
        REQUIRE(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}) == 1);
        loaded = Value();
      });
}

TEST_CASE("a load of shared containers is whole or throws, whichever allocation fails") {
  const testing::Folder folder;
  const auto path = folder / "m.t7";
  const Hash hash;
  hash.set("vec", Vec{1, "two", at::ones({3})});
  save(Dict{{"hash", hash}, {"after", at::ones({3})}}, path);
  Value loaded;
  at_each_allocation([&] { loaded = load(path); },
                     [&](bool threw) {
                       REQUIRE((threw || loaded["hash"].as<Hash>()["vec"].as<Vec>().size() == 3));
                       loaded = Value();
                     });
}

TEST_CASE("a pass is whole or throws, and skips nothing, whichever allocation fails") {
  const testing::Folder folder;
  const PassOptions options{.on_error = OnError::skip, .workers = 0};
  const auto source = std::make_shared<testing::Blocked>(testing::Indices{2, 2});
  const bool is_stored = GENERATE(false, true);
  std::shared_ptr<Dataset> odd;
  at_each_allocation(
      [&] {
        odd = is_stored
                  ? subset(cached(source, folder / "cache", options), {1, 3})
                  : filter(
                        source, [](const Example& in) { return in.integer("index") % 2 == 1; },
                        options);
      },
      [&](bool threw) {
        REQUIRE(
            (threw || testing::elements(column(odd, "index", options)) == testing::Indices{1, 3}));
        odd.reset();
      });
}
