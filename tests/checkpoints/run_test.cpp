#include <ATen/ops/rand.h>
#include <sys/resource.h>

#include <hodcart/checkpoints.hpp>
#include <random>

#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

namespace fs = std::filesystem;
using Steps = std::vector<std::int64_t>;

Checkpoints as_rank(const Folder& folder, int rank, int ranks, std::optional<int> keep = {}) {
  return Checkpoints(folder / "run", {.keep = keep, .shard = {rank, ranks}});
}

void save_now(Checkpoints& run, std::int64_t step, const Value& mark = {}) {
  run.save(step, mark, mark);
  run.wait();
}

std::int64_t latest_step(const Folder& folder) {
  const std::optional<Checkpoint> last = Checkpoints(folder / "run").latest();
  return last ? last->step : -1;
}

Steps steps_on_disk(const Folder& folder) {
  Steps steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder / "run")) {
    const std::string name = entry.path().filename();
    if (name.starts_with("step-")) steps.push_back(std::stoll(name.substr(5)));
  }
  std::ranges::sort(steps);
  return steps;
}

}  // namespace

TEST_CASE("a save has the values of its moment, with their sharing, also in reused memory") {
  const Folder folder;
  Checkpoints run(folder / "run");
  CHECK(!run.latest());
  const at::Tensor weights = at::zeros({1 << 18});
  const at::Tensor table = at::zeros({1000, 8});
  const Hash counts;
  Dict state{{"w", weights}, {"tied", weights}, {"row", table[3]}, {"counts", counts}};
  for (int step = 0; step < 3; ++step) {
    counts.set("steps", step);
    run.save(step, state, weights[0]);
    weights.add_(1);
    table.add_(1);
    counts.set("steps", -1);
    state.set("grown", at::ones({step + 1}));

    const Checkpoint last = run.latest().value();
    CHECK(last.step == step);
    CHECK(last.state["w"].as<at::Tensor>().equal(weights - 1));
    CHECK(last.state["w"].as<at::Tensor>().is_alias_of(last.state["tied"].as<at::Tensor>()));
    CHECK(last.state["row"].as<at::Tensor>().equal(table[3] - 1));
    CHECK(last.state["counts"]["steps"].as<int>() == step);
    CHECK(last.own.as<at::Tensor>().item<int>() == step);
  }
  CHECK(steps_on_disk(folder) == Steps{0, 1, 2});
}

TEST_CASE("random_state brings the generator back") {
  const Value state = deserialize(serialize(random_state()));
  const at::Tensor drawn = at::rand({5});
  set_random_state(state);
  CHECK(at::rand({5}).equal(drawn));
  CHECK_ERROR(argument, "what random_state gave", set_random_state(Value()));
}

TEST_CASE("the latest step is the newest that every rank finished") {
  const Folder folder;
  {
    Checkpoints first = as_rank(folder, 0, 2);
    Checkpoints second = as_rank(folder, 1, 2);
    first.save(40, "state", "first");
    second.save(40, "state", "second");
    first.save(50, "later");
  }
  const Checkpoint second = as_rank(folder, 1, 2).latest().value();
  CHECK(second.step == 40);
  CHECK(second.state.as<std::string>() == "state");
  CHECK(second.own.as<std::string>() == "second");
  const Checkpoint of_three = as_rank(folder, 1, 3).latest().value();
  CHECK(of_three.state.as<std::string>() == "state");
  CHECK(of_three.own.is_none());
}

TEST_CASE("ranks need not live at the same time") {
  const Folder folder;
  as_rank(folder, 0, 2).save(5, 1);
  CHECK(!as_rank(folder, 0, 2).latest());
  as_rank(folder, 1, 2).save(5, 1);
  CHECK(latest_step(folder) == 5);
}

TEST_CASE("a rank that only looks, beside its own run, does not draw the others away") {
  const Folder folder;
  Checkpoints first = as_rank(folder, 0, 2);
  Checkpoints second = as_rank(folder, 1, 2);
  const Checkpoints looking = as_rank(folder, 0, 2);
  save_now(first, 1);
  save_now(second, 1);
  CHECK(latest_step(folder) == 1);
}

TEST_CASE("however launches are cut short, no step mixes two, and a whole launch finishes") {
  const Folder folder;
  std::mt19937 random(GENERATE(1, 2, 3));
  std::int64_t finished = -1;
  for (int launch = 0; launch < 12; ++launch) {
    CAPTURE(launch);
    std::array order{0, 1, 2};
    std::ranges::shuffle(order, random);
    const std::size_t arrived = random() % 3 == 0 ? 1 + random() % 2 : 3;
    std::vector<Checkpoints> ranks;
    ranks.reserve(arrived);
    for (std::size_t i = 0; i < arrived; ++i) ranks.push_back(as_rank(folder, order.at(i), 3, 2));
    if (arrived < 3) continue;

    for (Checkpoints& rank : ranks) {
      const std::optional<Checkpoint> last = rank.latest();
      REQUIRE((last ? last->step : -1) == finished);
      if (last) CHECK(last->own.as<int>() == last->state.as<int>());
    }
    const std::size_t savers = 1 + random() % 3;
    std::ranges::shuffle(ranks, random);
    for (std::size_t i = 0; i < savers; ++i) save_now(ranks[i], finished + 1, launch);
    if (savers == 3) ++finished;
    REQUIRE(latest_step(folder) == finished);
  }
  CHECK(finished >= 0);
}

#ifndef HODCART_SANITIZED  // ThreadSanitizer cannot follow a fork that starts threads.
TEST_CASE("no rank joins an attempt whose only member was killed") {
  const Folder folder;
  CHECK(holds_in_child([&] {
    Checkpoints killed = as_rank(folder, 0, 2);
    killed.save(50, "old");
    killed.wait();
    _exit(0);
    return false;
  }));
  as_rank(folder, 1, 2).save(50, "new");
  CHECK(latest_step(folder) == -1);
  as_rank(folder, 0, 2).save(50, "new");
  CHECK(Checkpoints(folder / "run").latest().value().state.as<std::string>() == "new");
}

TEST_CASE("a full disk is an error at the next call, and loses no finished step") {
  const Folder folder;
  const bool is_own_large = GENERATE(false, true);
  CHECK(holds_in_child([&] {
    Checkpoints run(folder / "run", {.keep = 1});
    run.save(1, "small");
    run.wait();
    const rlimit file_size{1 << 16, 1 << 16};
    setrlimit(RLIMIT_FSIZE, &file_size);
    const Value large = std::string(1 << 17, 'x');
    run.save(2, is_own_large ? "small" : large, large);
    const bool was_told =
        message_of([&] { run.save(3, "small"); }).starts_with("step 2 was not saved");
    const bool is_kept = run.latest().value().step == 1 && steps_on_disk(folder) == Steps{1};
    run.save(4, "small");
    return was_told && is_kept && run.latest().value().step == 4;
  }));
}
#endif

TEST_CASE("a failure that nobody hears is printed") {
  const Folder folder;
  fs::create_directory_symlink("absent/folder", folder / "run");
  check_contains(stderr_of([&] { Checkpoints(folder / "run").save(1, 0); }),
                 "step 1 was not saved");
}

TEST_CASE("a step that is saved again is replaced as a whole") {
  const Folder folder;
  Checkpoints first = as_rank(folder, 0, 2);
  Checkpoints second = as_rank(folder, 1, 2);
  save_now(first, 7, "once");
  save_now(second, 7, "once");
  save_now(first, 7, "twice");
  CHECK(second.latest().value().state.as<std::string>() == "once");
  save_now(second, 7, "twice");
  CHECK(second.latest().value().state.as<std::string>() == "twice");
  CHECK(steps_on_disk(folder) == Steps{7});
}

TEST_CASE("keep counts finished steps, and only saving removes anything") {
  const Folder folder;
  Checkpoints first = as_rank(folder, 0, 2, 2);
  Checkpoints second = as_rank(folder, 1, 2, 2);
  for (const int step : {1, 2, 3, 4, 5}) save_now(first, step);
  CHECK(steps_on_disk(folder) == Steps{1, 2, 3, 4, 5});
  const fs::path notes = folder.write("run/step-00000001-ranks-2-attempt-1.0/notes.txt", "mine");
  for (const int step : {1, 2, 4}) save_now(second, step);
  CHECK(steps_on_disk(folder) == Steps{1, 2, 4, 5});
  CHECK(std::distance(fs::directory_iterator(notes.parent_path()), {}) == 1);
  CHECK(Checkpoints(folder / "run", {.keep = 1}).latest().value().step == 4);
  CHECK(steps_on_disk(folder) == Steps{1, 2, 4, 5});
  CHECK(bytes_of(notes) == "mine");
}

TEST_CASE("a folder that the ranks do not share is found out") {
  const Folder folder;
  {
    Checkpoints alone = as_rank(folder, 0, 2);
    for (int step = 0; step < 8; ++step) alone.save(step, step);
    CHECK_ERROR(system, "may not be shared", alone.save(8, 8));
  }
  CHECK_ERROR(system, "and rank 1 none", as_rank(folder, 0, 2).latest());
}

TEST_CASE("a rank may fall far behind, once it has saved anything") {
  const Folder folder;
  Checkpoints fast = as_rank(folder, 0, 2);
  Checkpoints slow = as_rank(folder, 1, 2);
  save_now(slow, 0);
  for (int step = 0; step < 12; ++step) fast.save(step, step);
  CHECK(fast.latest().value().step == 0);
}

TEST_CASE("bad options, an old step and a damaged file are errors") {
  const Folder folder;
  CHECK_ERROR(argument, "keep is at least 1", as_rank(folder, 0, 1, 0));
  CHECK_ERROR(argument, "outside its world", as_rank(folder, 2, 2));
  Checkpoints run(folder / "run");
  CHECK_ERROR(argument, "negative", run.save(-1, 0));
  run.save(10, 0);
  CHECK_ERROR(argument, "step 10 is finished", run.save(9, 0));
  fs::resize_file(folder / "run/step-00000010-ranks-1-attempt-1.0/state.pt", 100);
  CHECK_ERROR(damaged, "state.pt: it is cut short", run.latest());

  setenv("RANK", "0", 1);
  setenv("WORLD_SIZE", "2", 1);
  CHECK_ERROR(argument, "from_env", Checkpoints(folder / "run"));
  unsetenv("RANK");
  unsetenv("WORLD_SIZE");
}
