// Blocks within the memory budget, and on the disk behind it.

#include <hodcart/detail/disk_cache.hpp>
#include <set>

#include "dataset/reviews.hpp"
#include "loader/blocked.hpp"
#include "support/child.hpp"
#include "support/environment.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

constexpr std::int64_t block_count = 100;
constexpr std::int64_t block_rows = 40;
constexpr std::int64_t block_bytes = 2900;  // About.

/// The examples of `reviews`, in blocks, through the public calls.
struct ReviewBlocks {
  explicit ReviewBlocks(std::int64_t bad = -1) {
    const File file(folder.write("reviews", "x"));
    const auto source = reviews(block_count * block_rows, [bad](Row& row) {
      if (row.index() == bad) throw std::runtime_error("torn");
    });
    const auto decode = [this, source](BlockWriter& out) {
      ++decodes;
      for (int i = 0; i < block_rows; ++i)
        out.add([&](Row& row) { row.fill_from(*source, row.index()); });
    };
    dataset =
        block_source(source->fields(),
                     std::vector(block_count, SourceBlock{file, block_rows, block_bytes, decode}));
  }

  Folder folder;
  std::atomic<std::int64_t> decodes = 0;
  std::shared_ptr<Dataset> dataset;
};

/// The ids of an epoch, whose other fields it checks.
Indices checked_ids(const Epoch& epoch) {
  Indices ids;
  std::int64_t wrong = 0;
  for (const Batch& batch : epoch) {
    const std::vector<std::string_view> texts = batch.texts("text");
    const Indices lengths = elements(batch.lengths("tokens"));
    const auto tokens = elements<std::int32_t>(batch["tokens"].select(1, 0));
    std::size_t row = 0;
    for (const std::int64_t id : elements(batch["id"])) {
      if (texts[row] != review_of(id) || lengths[row] != id % 9 + 1 || tokens[row] != id) ++wrong;
      ids.push_back(id);
      ++row;
    }
  }
  CHECK(wrong == 0);
  return ids;
}

}  // namespace

TEST_CASE("on twice the budget, every order under every wrapper decodes a block about once") {
  const Variable budget("HODCART_MEMORY", block_count * block_bytes / 2);
  const CapturedLog log;
  ReviewBlocks blocks;
  std::shared_ptr<Dataset> dataset = blocks.dataset;
  LoaderOptions options{.batch_size = 16, .workers = GENERATE(0, 3), .lanes = 16};
  const std::string way = GENERATE("sequential", "shuffled", "block_shuffled", "streamed", "split",
                                   "opaque", "mix of a mix", "mix of parts", "sampler");
  INFO(way);
  if (way == "shuffled" || way == "opaque") options.order = Order::shuffled;
  if (way == "block_shuffled") options.order = Order::block_shuffled;
  if (way == "streamed") options.order = Order::streamed;
  if (way == "split") dataset = concat(split(dataset, {0.5, 0.5}));
  if (way == "opaque") {
    dataset = make_dataset(dataset->size(), dataset->fields(),
                           [inner = dataset](Row& row) { row.fill_from(*inner, row.index()); });
  }
  if (way == "mix of a mix") dataset = mix({{mix({{dataset}})}});
  if (way == "mix of parts") {
    std::vector<MixSource> parts;
    for (const auto& part : split(dataset, std::vector(8, 0.125))) parts.push_back({part});
    dataset = mix(parts, {.size = 3968});
  }
  if (way == "sampler") {
    options.sampler = {2000, [](std::int64_t, std::int64_t batch, Random&) {
                         return Indices{batch * 41 % 2000, 2000 + batch * 43 % 2000};
                       }};
  }
  const Indices ids = checked_ids(Loader(dataset, options).epoch(0));
  CHECK(std::ssize(std::set(ids.begin(), ids.end())) == dataset->size());
  CHECK(blocks.decodes <= block_count + 16);  // Two lanes may share a block.
  CHECK(log.text.empty());
}

TEST_CASE(
    "max_tokens and packed find their lengths in parallel, and then decode at most once more") {
  const Variable budget("HODCART_MEMORY", block_count * block_bytes / 2);
  ReviewBlocks blocks;
  const Order order = GENERATE(Order::sequential, Order::shuffled, Order::streamed);
  LoaderOptions options{.order = order, .workers = 2, .max_tokens = 200, .lanes = 4};
  // A transform keeps the loader from prefetching the next epoch, whose decodes would be counted.
  options.transform = [](Dict&, Random&) {};
  CHECK(sorted(checked_ids(Loader(blocks.dataset, options).epoch(0))) == up_to(4000));
  CHECK(blocks.decodes <= block_count * (order == Order::shuffled ? 1 : 2));

  ReviewBlocks documents;
  const auto rows = packed(split(documents.dataset, {0.9, 0.1})[0], {.length = 64});
  const LoaderOptions by_rows{.batch_size = 8, .order = order, .workers = 2, .lanes = 4};
  const Indices tokens = gather(Loader(rows, by_rows).epoch(0), "tokens");
  CHECK(documents.decodes <= block_count * 5 / 4);
  CHECK(sorted(tokens) ==
        sorted(column_of(packed(split(reviews(4000), {0.9, 0.1})[0], {.length = 64}), "tokens")));
}

TEST_CASE("max_tokens in the streamed order resumes exactly, on other ranks") {
  const ReviewBlocks blocks;
  const LoaderOptions options{
      .order = Order::streamed, .seed = 3, .workers = 1, .max_tokens = 100, .lanes = 4};
  Value position;
  Indices seen;
  for (const auto& [world, steps] : {std::pair(3, 20), std::pair(2, 1000)}) {
    for (const Batch& batch : on_ranks(world, blocks.dataset, options, 0, position, steps)) {
      std::ranges::copy(batch.indices(), std::back_inserter(seen));
    }
  }
  CHECK(sorted(seen) == up_to(4000));
  CHECK_ERROR(argument, "100 tokens",
              Loader(blocks.dataset, {.order = Order::streamed, .seed = 3, .max_tokens = 99})
                  .epoch(0, position));
}

TEST_CASE("blocks that an order has left go to no disk, also on several ranks and under a filter") {
  const auto blocked = std::make_shared<Blocked>(Indices(100, 400), 12 * 400 * 8);
  const auto odd = filter(blocked, [](const Example& in) { return in.index() % 2 == 1; });
  const Order order = GENERATE(Order::sequential, Order::streamed);
  std::int64_t spilled = 0;
  const LoaderOptions options{
      .batch_size = 4, .order = order, .workers = 2, .shard = {1, 3}, .lanes = 4};
  for ([[maybe_unused]] const Batch& batch : Loader(odd, options).epoch(0)) {
    spilled = std::max(spilled, hodcart::detail::SpilledBytes::total());
  }
  CHECK(spilled == 0);
  CHECK(blocked->total_decodes() <= 204);
}

TEST_CASE("twenty sources take the memory of one") {
  constexpr std::int64_t limit = 40 * 100 * 8;
  const Variable budget("HODCART_MEMORY", limit);
  const auto first = std::make_shared<Blocked>(Indices(10, 100));
  std::vector<MixSource> sources{{first}};
  while (sources.size() < 20) sources.push_back({first->twin()});
  const Indices seen = gather(Loader(mix(sources), {.batch_size = 50, .workers = 3}).epoch(0));
  CHECK(seen.size() == 20'000);
  CHECK(first->peak_bytes() <= limit * 6 / 5);
  CHECK(first->total_decodes() <= 11);
}

TEST_CASE("decoding is not capped by the lanes") {
  const auto dataset = std::make_shared<Blocked>(Indices(64, 100));
  std::atomic<bool> has_met = true;
  dataset->while_decoding = [&](std::size_t) {
    if (!eventually([&] { return dataset->total_decodes() >= 8; })) has_met = false;
  };
  const LoaderOptions options{
      .batch_size = 4, .order = Order::streamed, .workers = 8, .shard = {0, 8}, .lanes = 16};
  CHECK(gather(Loader(dataset, options).epoch(0)).size() == 800);
  CHECK(has_met);
}

TEST_CASE(
    "what fits neither memory nor disk is logged before the first batch, and is still right") {
  const Variable budget("HODCART_MEMORY", 40 * block_bytes);
  const Variable disk("HODCART_CACHE_BYTES", 0);
  const ReviewBlocks blocks;
  const CapturedLog log;
  const auto part = subset(blocks.dataset, up_to(2400));
  const Loader loader(part, {.batch_size = 500, .order = Order::shuffled, .workers = 0});
  const Epoch::iterator first = loader.epoch(0).begin();
  check_contains(log.text, "Order::streamed");
  CHECK(blocks.decodes == 0);
  CHECK(sorted(checked_ids(loader.epoch(0))) == up_to(2400));
  CHECK(std::ranges::count(log.text, '\n') == 1);

  const Variable wrong("HODCART_MEMORY", "8G");
  CHECK_ERROR(argument, "HODCART_MEMORY", ReviewBlocks());
}

TEST_CASE("a block on disk keeps its bad examples, and a fork can read it") {
  const Variable budget("HODCART_MEMORY", 1);
  const ReviewBlocks blocks(3);
  for (const std::int64_t index : {0, 50, 100}) CHECK(example(*blocks.dataset, index).size() == 4);
  CHECK_ERROR(damaged, "reviews, example 3: torn", example(*blocks.dataset, 3));
  const auto first_blocks = subset(blocks.dataset, {1, 39, 41, 79});
  const auto is_right = [&] {
    return are_equal(*first_blocks, *subset(reviews(80), {1, 39, 41, 79}));
  };
  CHECK(is_right());
  CHECK(blocks.decodes == 3);
  if (under_sanitizer) return;
  CHECK(holds_in_child([&] {
    return is_right() && column_of(subset(blocks.dataset, {200, 300, 400, 201})).back() == 201;
  }));
  CHECK(column_of(subset(blocks.dataset, {500, 600, 700, 501, 101})) ==
        Indices{500, 600, 700, 501, 101});
}

TEST_CASE("a block's decoder must give the examples that it promised") {
  const Folder folder;
  const auto source_of = [&](const std::function<void(BlockWriter&)>& decode) {
    return block_source({{"x", at::kLong, {}}}, {{File(folder.write("few", "x")), 2, 16, decode}});
  };
  CHECK_ERROR(damaged, "few", example(*source_of([](BlockWriter&) {}), 0));
  CHECK_ERROR(damaged, "few: stol",
              example(*source_of([](BlockWriter&) { (void)std::stol(""); }), 0));
  CHECK_ERROR(system, "disk",
              example(*source_of([](BlockWriter&) { throw Error("disk", ErrorKind::system); }), 0));
}
