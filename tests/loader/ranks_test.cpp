#include <hodcart/parallel_batch_loader.hpp>
#include <map>

#include <hodcart/detail/machine.hpp>

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

using Variables = std::map<std::string, std::string>;

/// The process's launcher variables, for as long as it lives.
struct Launched {
  explicit Launched(Variables given) : variables(std::move(given)) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  }
  Launched(const Launched&) = delete;
  ~Launched() {
    for (const auto& [name, value] : variables) unsetenv(name.c_str());
  }
  Variables variables;
};

Variables operator+(Variables inner, Variables outer) { return inner.merge(outer), inner; }

std::pair<int, int> under(const Variables& variables) {
  const Launched launched(variables);
  const Shard shard = Shard::from_env();
  const int rank = shard.rank;
  const int world_size = shard.world_size;
  return {rank, world_size};
}

Variables slurm(const char* step, const char* rank = "0") {
  return {{"SLURM_JOB_ID", "9"},
          {"SLURM_STEP_ID", step},
          {"SLURM_PROCID", rank},
          {"SLURM_NTASKS", "4"}};
}

}  // namespace

TEST_CASE("each example comes once, in equal steps and no tiny batch, also after resuming") {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const std::int64_t size = random.integer(0, 120);
    Value position;
    Indices seen;
    for (const bool stops : {true, false}) {
      const std::int64_t batch_size = random.integer(1, 12);
      const auto world = static_cast<int>(random.integer(1, 6));
      const std::int64_t stop = stops ? random.integer(0, 4) : size;
      const std::int64_t start = std::ssize(seen);
      const Value from = position;
      const Indices order =
          gather(Loader(numbered(size), {.batch_size = 200, .order = Order::shuffled, .workers = 0})
                     .epoch(1));
      INFO(size << " examples from " << start << " in batches of " << batch_size << " on "
                << world);
      for (int rank = 0; rank < world; ++rank) {
        const Loader loader(numbered(size), {.batch_size = batch_size,
                                             .order = Order::shuffled,
                                             .workers = 0,
                                             .shard = {rank, world}});
        const std::int64_t steps = (size - start + batch_size * world - 1) / (batch_size * world);
        REQUIRE(loader.epoch(1, from).size() == steps);
        std::int64_t step = 0;
        std::int64_t place = start + rank;
        for (const Batch& batch : loader.epoch(1, from)) {
          if (step == stop) break;
          REQUIRE(batch.size() <= batch_size);
          if (world > 1 && steps > 1) REQUIRE(batch.size() >= batch_size / 2);
          if (start == 0) REQUIRE(loader.batch(1, step).indices() == batch.indices());
          for (const std::int64_t index : batch.indices()) {
            REQUIRE(index == order.at(std::exchange(place, place + world)));
            seen.push_back(index);
          }
          position = batch.position();
          ++step;
        }
        REQUIRE(step == std::min(stop, steps));
      }
    }
    REQUIRE(sorted(seen) == up_to(size));
  }
}

TEST_CASE("a shard comes from the innermost launcher, and a lone process has all") {
  const Variables torchrun{
      {"RANK", "3"}, {"WORLD_SIZE", "8"}, {"LOCAL_RANK", "1"}, {"TORCHELASTIC_RUN_ID", "x"}};
  const Variables open_mpi{{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}};
  const Variables mpich{{"PMI_RANK", "2"}, {"PMI_SIZE", "3"}};
  CHECK(under({}) == std::pair(0, 1));
  CHECK(under(slurm("0", "1")) == std::pair(1, 4));
  CHECK(under(torchrun + slurm("0")) == std::pair(3, 8));
  CHECK(under(torchrun + open_mpi + slurm("0")) == std::pair(3, 8));
  CHECK(under(open_mpi + slurm("0")) == std::pair(1, 2));
  CHECK(under(mpich + slurm("-5")) == std::pair(2, 3));
  for (const char* step : {"", "-5", "4294967290", "4294967291"})
    CHECK(under(slurm(step)) == std::pair(0, 1));
  const Variables terminal = slurm("0") + Variables{{"SLURM_PTY_PORT", "40405"}};
  CHECK(under(terminal) == std::pair(0, 1));
  CHECK(under(terminal + Variables{{"SLURM_TASK_PID", std::to_string(getpid())}}) ==
        std::pair(0, 4));

  CHECK_ERROR(argument, "say rank 0 of 1, but PMI_RANK",
              under(mpich + Variables{{"RANK", "0"}, {"WORLD_SIZE", "1"}}));
  CHECK_ERROR(argument, "were inherited", under(mpich + open_mpi));
  CHECK_ERROR(argument, "-pmi-port", under({{"PMI_PORT", "host:1"}, {"PMI_ID", "1"}}));
  CHECK_ERROR(argument, "RANK is set, but WORLD_SIZE is not", under({{"RANK", "0"}}));
  CHECK_ERROR(argument, "whole number", under({{"RANK", "1x"}, {"WORLD_SIZE", "2"}}));
  CHECK_ERROR(argument, "outside its world", under({{"PMI_RANK", "2"}, {"PMI_SIZE", "2"}}));
}

TEST_CASE("a script may export WORLD_SIZE or RANK alone, and leave the other to its launcher") {
  const Variables four{{"WORLD_SIZE", "4"}};
  CHECK(under(four + slurm("0", "2")) == std::pair(2, 4));
  CHECK(under(four + Variables{{"PMI_RANK", "3"}, {"PMI_SIZE", "4"}}) == std::pair(3, 4));
  CHECK(under(Variables{{"RANK", "2"}} + slurm("0", "2")) == std::pair(2, 4));
  CHECK(under({{"WORLD_SIZE", "1"}}) == std::pair(0, 1));
  CHECK_ERROR(argument, "WORLD_SIZE is 8", under(Variables{{"WORLD_SIZE", "8"}} + slurm("0", "2")));
  CHECK_ERROR(argument, "WORLD_SIZE is set, but RANK is not", under(four + slurm("-5")));

  const Launched in_the_script_itself(four + slurm("-5"));
  CHECK(Loader(numbered(4), {.order = Order::shuffled}).size() == 4);
}

TEST_CASE("among several ranks, a random order needs a shard") {
  const Launched launched(
      GENERATE(slurm("0"), slurm("0") + Variables{{"WORLD_SIZE", "4"}},
               slurm("0") + Variables{{"WORLD_SIZE", "8"}},
               slurm("0", "1") + Variables{{"RANK", "0"}, {"WORLD_SIZE", "4"}},
               Variables{{"LOCAL_RANK", "0"}, {"WORLD_SIZE", "2"}},
               Variables{{"PMI_PORT", "host:1"}, {"PMI_ID", "0"}, {"MPI_LOCALNRANKS", "2"}}));
  CHECK_ERROR(argument, "from_env", Loader(numbered(4), {.order = Order::shuffled}));
  CHECK_ERROR(argument, "from_env", Loader(mix({{numbered(4), 1}})));
  CHECK_ERROR(argument, "from_env", Loader(numbered(2), {.sampler = class_sampler({0, 1}, {})}));
  CHECK(Loader(numbered(4)).size() == 4);
  CHECK(Loader(numbered(4), {.order = Order::shuffled, .shard = Shard{}}).size() == 4);
  CHECK_ERROR(argument, "from_env", ParallelBatchLoader(numbered(4), numbered(4)).training());
  ParallelBatchLoader sharded(numbered(4), numbered(4), {.shard = {1, 2}});
  CHECK(sharded.next().indices() == Indices{1});
  sharded.training();
  CHECK(sharded.num_batches() == 2);
}

TEST_CASE("the local rank comes from the innermost launcher") {
  const auto local_under = [](const Variables& variables) {
    const Launched launched(variables);
    const int rank = Shard::local_from_env().rank;
    const int count = Shard::local_from_env().world_size;
    return std::pair(rank, count);
  };
  const Variables step = slurm("0") + Variables{{"SLURM_LOCALID", "1"},
                                                {"SLURM_NODEID", "2"},
                                                {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"}};
  CHECK(local_under({}) == std::pair(0, 1));
  CHECK(local_under(step) == std::pair(1, 3));
  CHECK(local_under(step + Variables{{"LOCAL_RANK", "5"}, {"LOCAL_WORLD_SIZE", "8"}}) ==
        std::pair(5, 8));
  CHECK(local_under(step + Variables{{"LOCAL_RANK", "1"}}) == std::pair(1, 3));
  CHECK(local_under({{"OMPI_COMM_WORLD_LOCAL_RANK", "2"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"}}) ==
        std::pair(2, 4));
  CHECK(local_under({{"MPI_LOCALRANKID", "0"}, {"MPI_LOCALNRANKS", "2"}}) == std::pair(0, 2));
  CHECK_ERROR(argument, "LOCAL_RANK", local_under({{"RANK", "1"}, {"WORLD_SIZE", "2"}}));
}

TEST_CASE("the ranks of a machine share its CPUs and its memory") {
  const std::int64_t memory = hodcart::detail::share_of_memory();
  const int quota = hodcart::detail::control_group_limits().cpus;
  CHECK(default_workers() == available_cpus());
  const Launched launched(
      GENERATE(Variables{{"LOCAL_RANK", "3"}, {"LOCAL_WORLD_SIZE", "8"}},
               Variables{{"OMPI_COMM_WORLD_LOCAL_RANK", "3"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "8"}},
               Variables{{"MPI_LOCALRANKID", "3"}, {"MPI_LOCALNRANKS", "8"}}));
  CHECK(hodcart::detail::share_of_cpus(1024) == std::clamp(quota / 8, 1, 128));
  CHECK(hodcart::detail::share_of_memory() == memory / 8);
  CHECK(Pool().workers() == std::max(available_cpus() / 8, 1));
  CHECK(Loader(numbered(4)).stats().workers == std::max(available_cpus() / 8, 1));
}

TEST_CASE("tensor-parallel peers that give one shard get the same rows") {
  constexpr int tensor_parallel = 2;
  const auto rows_of = [](int rank) {
    const Launched launched({{"RANK", std::to_string(rank)}, {"WORLD_SIZE", "4"}});
    const Shard all = Shard::from_env();
    const Shard data{all.rank / tensor_parallel, all.world_size / tensor_parallel};
    return gather(Loader(numbered(20), {.order = Order::shuffled, .shard = data}).epoch(0));
  };
  CHECK(rows_of(0) == rows_of(1));
  CHECK(rows_of(2) == rows_of(3));
  Indices all = rows_of(1);
  std::ranges::copy(rows_of(2), std::back_inserter(all));
  std::ranges::sort(all);
  CHECK(all == up_to(20));
}
