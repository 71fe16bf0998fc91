// Positions and a shard index that release 0.2 stored. Later releases must go on from them.

#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/tar_shards.hpp>
#include <hodcart/tokens.hpp>

#include "loader/examples.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

const std::filesystem::path stored_folder =
    std::filesystem::path(__FILE__).parent_path() / "stored";

Loader stored_loader(const std::string& kind) {
  const auto numbers = testing::numbered(100);
  if (kind == "sampler") {
    testing::Indices labels = testing::up_to(100);
    for (std::int64_t& label : labels) label %= 7;
    return Loader(numbers,
                  {.seed = 7, .sampler = class_sampler(labels, {.classes = 3, .examples = 2})});
  }
  if (kind == "budget") {
    return Loader(with_lengths(numbers, [](std::int64_t index) { return 1 + index % 9; }),
                  {.batch_size = 8, .order = Order::shuffled, .seed = 7, .max_tokens = 30});
  }
  if (kind == "streamed") {
    return Loader(
        numbers,
        {.batch_size = 8, .order = Order::streamed, .seed = 7, .block_size = 9, .lanes = 3});
  }
  return Loader(mix({{numbers, 0.7}, {testing::numbered(30), 0.3}}, {.seed = 7}),
                {.batch_size = 8});
}

}  // namespace

TEST_CASE("positions of 0.2 resume at the same rows and random numbers") {
  const std::string kind = GENERATE("sampler", "budget", "streamed", "mix");
  const Value stored = load(stored_folder / "positions.pt")[kind];
  CHECK(stored["position"]["version"].as<int>() == (kind == "sampler" || kind == "budget" ? 2 : 1));
  const Batch next = *stored_loader(kind).epoch(1, stored["position"]).begin();
  for (const char* field : {"index", "noise"}) {
    CHECK(next[field].equal(stored["next batch"][field].as<at::Tensor>()));
  }
}

TEST_CASE("a shard index of 0.2 is used as it is") {
  const testing::Folder folder;
  const std::string index = testing::bytes_of(stored_folder / "shard.index");
  const auto shard = folder.write("shard.tar", testing::bytes_of(stored_folder / "shard.tar"));
  const std::array<timespec, 2> indexed_at{{{1'700'000'000, 0}, {1'700'000'000, 0}}};
  REQUIRE(utimensat(AT_FDCWD, shard.c_str(), indexed_at.data(), 0) == 0);
  const auto path = folder.write("shard.index", index);
  const auto written_at = std::filesystem::last_write_time(path) - std::chrono::hours(1);
  std::filesystem::last_write_time(path, written_at);

  const auto samples = tar_shards({shard}, {"txt", "cls"}, {.index = path, .numbers = {"cls"}});
  CHECK((std::filesystem::last_write_time(path) == written_at));
  REQUIRE(samples->size() == 2);
  const Dict second = example(*samples, 1);
  CHECK(testing::elements<std::uint8_t>(second["txt"].as<at::Tensor>()) ==
        std::vector<std::uint8_t>{'d', 'o', 'g'});
  CHECK(second["cls"].as<at::Tensor>().item<int>() == 5);
}
