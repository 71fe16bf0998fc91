#include <numeric>
#include <set>

#include "loader/blocked.hpp"
#include "support/child.hpp"
#include "support/environment.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

const LoaderOptions streaming{
    .batch_size = 32, .order = Order::streamed, .seed = 7, .workers = 2, .lanes = 16};

LoaderOptions streaming_with(const std::function<void(LoaderOptions&)>& change) {
  LoaderOptions options = streaming;
  change(options);
  return options;
}

Indices indices_in(const std::vector<Batch>& batches) {
  Indices all;
  for (const Batch& batch : batches) std::ranges::copy(batch.indices(), std::back_inserter(all));
  return all;
}

}  // namespace

// Stored positions rely on these values. They must never change.
TEST_CASE("the streamed order is pinned") {
  const auto first = [](std::shared_ptr<const Dataset> dataset) {
    return elements(
        Loader(dataset, {.batch_size = 5, .order = Order::streamed, .seed = 7, .lanes = 3})
            .batch(3, 0)["index"]);
  };
  const auto blocked = std::make_shared<Blocked>(Indices{300, 7, 0, 1000, 41});
  CHECK(first(blocked) == Indices{10, 863, 771, 17, 582});
  CHECK(first(numbered(10'000'000'001)) ==
        Indices{2223582043, 9030364527, 7259901742, 2223582029, 9030364621});
  CHECK(elements(Loader(mix({{blocked}}), {.batch_size = 5, .lanes = 16}).batch(3, 0)["index"]) ==
        Indices{1167, 882, 630, 826, 1168});
}

TEST_CASE("streaming gives each example once, and each lane reads whole blocks in turn") {
  Random random(GENERATE(1, 2, 3, 4, 5, 6, 7, 8));
  Indices sizes(random.integer(1, 30));
  for (std::int64_t& size : sizes)
    size = random.bernoulli(0.2) ? random.integer(0, 3) : random.integer(1, 400);
  const std::int64_t lanes = random.integer(1, 20);
  const auto dataset = std::make_shared<Blocked>(sizes);
  const LoaderOptions options =
      streaming_with([&](auto& o) { o.lanes = lanes, o.block_size = 37; });
  const Indices order = gather(Loader(dataset, options).epoch(0));
  CHECK(sorted(order) == up_to(dataset->size()));
  CHECK(order != gather(Loader(dataset, options).epoch(1)));
  CHECK(sorted(gather(Loader(numbered(dataset->size()), options).epoch(0))) ==
        up_to(dataset->size()));

  Indices line;  // The blocks, as the lanes lie end to end.
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    for (std::size_t place = lane; place < order.size(); place += lanes) {
      const auto block =
          std::ranges::upper_bound(dataset->blocks()->list, order[place], {}, &Block::end)->number;
      if (line.empty() || std::cmp_not_equal(line.back(), block))
        line.push_back(static_cast<std::int64_t>(block));
    }
  }
  CHECK(std::ssize(line) == std::ssize(sizes) - std::ranges::count(sizes, 0));
}

TEST_CASE("streaming resumes exactly from 4 ranks to 3") {
  const auto dataset = std::make_shared<Blocked>(Indices(40, 53));
  Value position;
  Indices seen = indices_in(on_ranks(4, dataset, streaming, 2, position, 5));
  const Indices whole = gather(Loader(dataset, streaming).epoch(2));
  CHECK(sorted(seen) == sorted({whole.begin(), whole.begin() + 5 * 4 * 32}));

  CHECK_ERROR(argument, "16 lanes",
              Loader(dataset, streaming_with([](auto& o) { o.lanes = 8; })).epoch(2, position));
  const Loader recut(std::make_shared<Blocked>(Indices(53, 40)), streaming);
  CHECK_ERROR(changed, "streamed 40 blocks", recut.epoch(2, position));
  CHECK(recut.epoch(3, position).size() == recut.size());

  std::ranges::copy(indices_in(on_ranks(3, dataset, streaming, 2, position)),
                    std::back_inserter(seen));
  CHECK(sorted(seen) == up_to(dataset->size()));
}

TEST_CASE("each of 4 ranks decodes at most 30% of 256 blocks") {
  const int rank = GENERATE(0, 1, 2, 3);
  Indices sizes(256);
  Random random(1);
  for (std::int64_t& size : sizes) size = random.integer(40, 60);
  const auto dataset = std::make_shared<Blocked>(sizes, 8 * 60 * 8);
  CHECK(!gather(Loader(dataset,
                       streaming_with([&](auto& o) { o.shard = {rank, 4}, o.batch_size = 4; }))
                    .epoch(0))
             .empty());
  CHECK(dataset->total_decodes() <= 256 * 3 / 10);
}

TEST_CASE("on ten times the cache, each block is decoded about once, also through wrappers") {
  constexpr std::int64_t blocks = 320;
  constexpr std::int64_t cache = blocks * 100 * 8 / 10;
  const auto dataset = std::make_shared<Blocked>(Indices(blocks, 100), cache);
  const auto copy = [](const Dict& in, Row& out) {
    out.tensor(0).copy_(in["index"].as<at::Tensor>());
  };
  const std::vector<std::shared_ptr<const Dataset>> views{
      dataset, split(dataset, {0.9, 0.1})[0],
      concat({subset(dataset, {}), split(dataset, {0.5, 0.5})[1]}),
      transform(subset(dataset, up_to(3000)), dataset->fields(), copy), mix({{dataset}})};
  const std::size_t way = GENERATE(0, 1, 2, 3, 4);
  const LoaderOptions options =
      streaming_with([&](auto& o) { o.order = way == 4 ? Order::shuffled : o.order; });
  Indices seen;
  CHECK(stderr_of([&] { seen = gather(Loader(views[way], options).epoch(0)); }).empty());
  CHECK(std::ssize(std::set(seen.begin(), seen.end())) == views[way]->size());
  CHECK(dataset->total_decodes() <= blocks * 11 / 10);
  CHECK(dataset->peak_bytes() <= cache * 6 / 5);
}

TEST_CASE("workers decode blocks ahead and side by side, and never one twice at once") {
  const Order order = GENERATE(Order::streamed, Order::sequential);
  const auto dataset = std::make_shared<Blocked>(Indices(8, 100));
  dataset->while_decoding = [&](std::size_t) {
    eventually([&] { return dataset->total_decodes() >= 2; });
  };
  const Loader loader(dataset, {.batch_size = 2, .order = order, .workers = 2, .lanes = 2});
  auto batch = loader.epoch(0).begin();
  for (int step = 0; step < (order == Order::streamed ? 60 : 1); ++step) ++batch;
  CHECK(eventually([&] { return dataset->total_decodes() == (order == Order::streamed ? 4 : 3); }));
  CHECK(gather(Loader(dataset, {.batch_size = 7, .order = Order::shuffled, .workers = 8}).epoch(0))
            .size() == 800);
  CHECK(dataset->total_decodes() == 8);
}

TEST_CASE("a damaged block is decoded once a pass, and other failures are tried again at once") {
  const auto dataset = std::make_shared<Blocked>(Indices{5, 5});
  dataset->while_decoding = [&](std::size_t block) {
    if (block == 0) throw Error("torn", ErrorKind::damaged);
    if (dataset->decodes[1] == 1) throw Error("busy", ErrorKind::system);
  };
  for (int i = 0; i < 5; ++i) CHECK_ERROR(damaged, "torn", example(*dataset, i));
  CHECK(dataset->decodes[0] == 1);
  CHECK_ERROR(system, "busy", example(*dataset, 5));
  CHECK(example(*dataset, 5)["index"].as<at::Tensor>().item<int>() == 5);
  dataset->while_decoding = {};
  CHECK_ERROR(damaged, "torn", example(*dataset, 0));
  CHECK_NOTHROW(example(*dataset, 0));
}

TEST_CASE("the child of a fork decodes a block that the parent was decoding") {
  if (under_sanitizer) return;
  const auto dataset = std::make_shared<Blocked>(Indices{5});
  std::atomic<bool> has_forked = false;
  dataset->while_decoding = [&](std::size_t) {
    eventually([&] { return has_forked || dataset->decodes[0] > 1; });
  };
  const std::jthread reader([&] { (void)example(*dataset, 0); });
  REQUIRE(eventually([&] { return dataset->decodes[0] == 1; }));
  CHECK(holds_in_child([&] { return example(*dataset, 1).size() == 1; }));
  has_forked = true;
}

TEST_CASE("what streaming cannot do is an error at the start") {
  CHECK_ERROR(argument, "lanes is 1 to", Loader(numbered(4), {.lanes = 0}));
  CHECK_ERROR(argument, "a mix is shuffled already", Loader(mix({{numbered(4)}}), streaming));

  struct Listed final : DatasetWrapper {
    explicit Listed(Blocks given)
        : DatasetWrapper(numbered(3)), own(std::make_shared<const Blocks>(std::move(given))) {}
    std::shared_ptr<const Blocks> blocks() const override { return own; }
    std::shared_ptr<const Blocks> own;
  };
  CHECK_ERROR(argument, "must rise to its size",
              Loader(std::make_shared<Listed>(Blocks{{{2}}}), streaming));
  CHECK_ERROR(argument, "each of its 3 examples once",
              Loader(std::make_shared<Listed>(Blocks{{{3}}, {0, 1, 1}}), streaming));
}
