#include <numeric>

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

std::shared_ptr<Dataset> counting(std::int64_t size) {
  return make_dataset(size, {{"index", at::kLong}, {"pass", at::kLong}}, [](Row& row) {
    row.span<std::int64_t>(0)[0] = row.index();
    row.span<std::int64_t>(1)[0] = row.epoch();
  });
}

Indices stretch(const std::shared_ptr<Dataset>& dataset, int epochs, const char* field) {
  const Loader loader(dataset, {.batch_size = 500, .order = Order::shuffled, .workers = 1});
  Indices all;
  for (int epoch = 0; epoch < epochs; ++epoch)
    std::ranges::copy(gather(loader.epoch(epoch), field), std::back_inserter(all));
  return all;
}

}  // namespace

TEST_CASE("a mix keeps its shares and repeats nothing early, across epochs and changes") {
  Random random(GENERATE(Catch::Generators::range(0, 25)));
  const std::int64_t count = random.integer(1, 7);
  const auto draw_weights = [&] {
    std::vector<double> weights(count);
    for (double& weight : weights) weight = random.bernoulli(0.2) ? 0 : random.uniform(0.01, 5);
    weights[random.integer(0, count)] += 1;
    return weights;
  };
  const std::array weights{draw_weights(), draw_weights()};
  std::vector<MixSource> sources;
  for (const double weight : weights[0])
    sources.push_back({counting(random.integer(1, random.bernoulli() ? 9 : 600)), weight});
  const std::int64_t from = random.integer(1, 1500);
  const MixOptions options{
      .size = 700, .seed = random(), .changes = {{from, weights[1]}}, .source_field = "source"};
  const auto blend = mix(sources, options);
  const Indices source = stretch(blend, 4, "source");
  const Indices index = stretch(blend, 4, "index");
  const Indices pass = stretch(blend, 4, "pass");

  std::vector<Indices> drawn(count);
  Indices in_phase(count);
  for (std::int64_t place = 0; place < 2800; ++place) {
    if (place == from) in_phase.assign(count, 0);
    const std::int64_t size = sources[source[place]].dataset->size();
    Indices& own = drawn[source[place]];
    REQUIRE(pass[place] == std::ssize(own) / size);
    REQUIRE(std::count(own.end() - std::ssize(own) % size, own.end(), index[place]) == 0);
    own.push_back(index[place]);
    ++in_phase[source[place]];
    const std::int64_t done = place + 1 - (place < from ? 0 : from);
    const std::vector<double>& now = weights[place < from ? 0 : 1];
    REQUIRE(now[source[place]] > 0);
    for (std::int64_t i = 0; done % 64 == 0 && i < count; ++i) {
      REQUIRE(std::abs(in_phase[i] -
                       done * now[i] / std::accumulate(now.begin(), now.end(), 0.0)) <= count);
    }
  }
  const Indices unchanged = stretch(mix(sources, {.size = 2800, .seed = options.seed}), 1, "index");
  CHECK(std::equal(index.begin(), index.begin() + from, unchanged.begin()));
}

TEST_CASE("every rank sees every share, and runs of rows are the same as single ones") {
  const auto numbers = [](std::int64_t size) {
    return tensor_dataset({{"index", at::arange(size)}});
  };
  const auto blend =
      mix({{numbers(1000), 1}, {numbers(7), 1}}, {.size = 16'000, .source_field = "source"});
  for (int rank = 0; rank < 4; ++rank) {
    const Loader loader(blend, {.batch_size = 500, .shard = {rank, 4}});
    CHECK(std::abs(std::ranges::count(gather(loader.epoch(1), "source"), 1) - 2000) < 130);
    const Indices indices = gather(loader.epoch(1));
    for (int i = 3000; i < 3100; ++i)
      REQUIRE(example(*blend, 4 * i + rank, 1)["index"].as<at::Tensor>().item<std::int64_t>() ==
              indices[i]);
  }
}

// Stored positions rely on these values. They must never change.
TEST_CASE("the order of a mix is pinned, and a huge one starts at once") {
  const auto blend =
      mix({{counting(1'000'000'000'000), 0.5}, {counting(100), 0.3}, {counting(1000), 0.2}},
          {.seed = 7, .changes = {{.from = 100, .weights = {1, 2, 3}}}});
  CHECK(elements(Loader(blend, {.batch_size = 6}).batch(0, 0)["index"]) ==
        Indices{244370103554, 20, 70, 138, 62, 698881715234});
  CHECK(elements(Loader(blend, {.batch_size = 6}).batch(3, 1000)["index"]) ==
        Indices{681, 531, 84, 66, 53, 861});
}

TEST_CASE("a position holds the changes that it has passed, in its epoch and in later ones") {
  const auto loader = [](std::vector<MixChange> changes, double weight = 1) {
    return Loader(
        mix({{counting(9), weight}, {counting(9), 1}}, {.size = 50, .changes = std::move(changes)}),
        {.batch_size = 10});
  };
  const Value position = loader({{55, {1, 2}}}).batch(1, 1).position();
  const std::vector<MixChange> more{{55, {1, 2}}, {70, {0, 1}}};
  CHECK(loader(more).epoch(1, position).size() == 3);
  CHECK(loader(more).epoch(2, position).size() == 5);
  const int epoch = GENERATE(1, 2);
  CHECK_ERROR(changed, "from 55: 1", loader({}).epoch(epoch, position));
  CHECK_ERROR(changed, "from 69", loader({{55, {1, 2}}, {69, {0, 1}}}).epoch(epoch, position));
  CHECK_ERROR(changed, "from 0: 3", loader(more, 3).epoch(epoch, position));
}

TEST_CASE("a mix refuses what it cannot keep") {
  const auto blend = mix({{numbered(5), 1}, {numbered(0), 0}});
  CHECK_ERROR(argument, "mix last", split(blend, {1}));
  CHECK_ERROR(argument, "mix last", subset(transform(blend, {}, [](auto&, auto&) {}), {0}));
  CHECK_ERROR(argument, "mix last", with_lengths(concat({blend}), [](auto) { return 1; }));
  CHECK_ERROR(argument, "shuffled already", Loader(blend, {.order = Order::with_replacement}));
  CHECK_ERROR(argument, "source 1 is empty", mix({{numbered(5), 1}, {numbered(0), 1}}));
  CHECK_ERROR(argument, "weight -1", mix({{numbered(5), -1}}));
  CHECK_ERROR(argument, "weight nan", mix({{numbered(5), std::nan("")}}));
  CHECK_ERROR(argument, "sum above 0", mix({{numbered(5), 0}}));
  CHECK_ERROR(argument, "same fields", mix({{numbered(5), 1}, {counting(5), 1}}));
  CHECK_ERROR(argument, "2 weights for 1 sources",
              mix({{numbered(5), 1}}, {.changes = {{9, {1, 1}}}}));
}
