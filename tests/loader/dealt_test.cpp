// Samplers and token budgets.

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

const Sampler triplets{.batches = 20,
                       .draw = [](std::int64_t epoch, std::int64_t batch, Random& random) {
                         return Indices{epoch, batch, random.integer(0, 100)};
                       }};

std::int64_t length_of(std::int64_t index) { return Random(index).integer(0, 40) * (index % 3); }

std::shared_ptr<Dataset> measured(std::int64_t size) {
  return with_lengths(numbered(size), length_of);
}

std::int64_t document_length(std::int64_t index) { return 50 + index * 7919 % 350; }

std::shared_ptr<Dataset> documents(std::int64_t size) {
  const auto fill = [](Row& row) {
    row.resize(0, document_length(row.index()));
    (void)row.span<std::int16_t>(0);
  };
  return with_lengths(make_dataset(size, {{"tokens", at::kShort, {-1}, Extent::padded}}, fill),
                      document_length);
}

}  // namespace

TEST_CASE("a sampler's run that stops on 2 ranks and goes on with 3 has the batches of one run") {
  Value unbroken;
  const auto whole =
      on_ranks(1, numbered(100), {.seed = 4, .workers = 0, .sampler = triplets}, 1, unbroken);
  Value position;
  auto parts = on_ranks(2, numbered(100), {.seed = 4, .sampler = triplets}, 1, position, 4);
  CHECK(position["version"].as<int>() == 2);
  std::ranges::copy(on_ranks(3, numbered(100), {.seed = 4, .sampler = triplets}, 1, position),
                    std::back_inserter(parts));
  REQUIRE(parts.size() == 20);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    CHECK(parts[i].indices() == whole[i].indices());
    CHECK(parts[i]["noise"].equal(whole[i]["noise"]));
  }
  CHECK(whole[5].indices() == Indices{1, 5, 56});
  CHECK_FALSE(whole[0]["noise"][0].equal(whole[1]["noise"][0]));
}

TEST_CASE("a sampler's batch is never cut, so those that are left must divide") {
  LoaderOptions options{.shard = {2, 3}, .sampler = triplets};
  CHECK_ERROR(argument, "set drop_last, or allow_empty_batches",
              Loader(numbered(100), options).epoch(0));
  options.allow_empty_batches = true;
  CHECK(Loader(numbered(100), options).batch(0, 6)["noise"].sizes() == at::IntArrayRef{0, 2});
  options.drop_last = true;
  CHECK(Loader(numbered(100), options).size() == 6);
}

TEST_CASE("a sampler's mistake is an error at its own batch") {
  const Loader loader(numbered(10), {.sampler = {5, [](std::int64_t, std::int64_t batch, Random&) {
                                                   if (batch == 2) throw std::runtime_error("mine");
                                                   return Indices{batch == 3 ? 10 : batch};
                                                 }}});
  auto batch = loader.epoch(7).begin();
  CHECK((++batch)->indices() == Indices{1});
  CHECK_ERROR(argument, "epoch 7, batch 2: mine", *++batch);
  CHECK_ERROR(argument, "epoch 7, batch 3: it names example 10", *++batch);
  CHECK((++batch)->indices() == Indices{4});
  CHECK_ERROR(argument, "takes no order",
              Loader(numbered(1), {.order = Order::shuffled, .sampler = triplets}));
}

TEST_CASE("batches of P classes by K examples stay whole on every rank") {
  Indices labels(100);
  for (std::int64_t i = 0; i < 100; ++i) labels[i] = i < 2 ? -1 : i % 7;
  Value position;
  std::set<std::int64_t> seen;
  const Sampler sampler = class_sampler(labels, {.classes = 3, .examples = 4, .batches = 200});
  for (const Batch& batch : on_ranks(2, numbered(100), {.sampler = sampler}, 0, position)) {
    std::map<std::int64_t, std::multiset<std::int64_t>> classes;
    for (const std::int64_t index : batch.indices())
      classes[labels[index]].insert(index), seen.insert(index);
    REQUIRE(classes.size() == 3);
    for (const auto& [label, members] : classes) {
      REQUIRE(members.size() == 4);
      REQUIRE(std::set(members.begin(), members.end()).size() == (label == -1 ? 2 : 4));
    }
  }
  CHECK(seen.size() == 100);
  CHECK_ERROR(argument, "the labels have 8", class_sampler(labels, {.classes = 9}));
}

TEST_CASE("a budget gives each example once, within it, and resumes on another number of ranks") {
  const std::int64_t size = GENERATE(0, 3, 500, 17'000);
  const LoaderOptions options{.batch_size = 24,
                              .order = GENERATE(Order::sequential, Order::shuffled),
                              .workers = 1,
                              .max_tokens = 600};
  Value unbroken;
  const auto whole = on_ranks(1, measured(size), options, 2, unbroken);
  CHECK(Loader(measured(size), options).epoch(2).size() == std::ssize(whole));
  Value position;
  auto parts = on_ranks(2, measured(size), options, 2, position, std::ssize(whole) / 4);
  std::ranges::copy(on_ranks(3, measured(size), options, 2, position), std::back_inserter(parts));

  std::map<std::int64_t, float> noise;
  for (const Batch& batch : whole) {
    for (int row = 0; row < batch.size(); ++row)
      noise[batch.indices()[row]] = batch[1].const_data_ptr<float>()[2 * row];
  }
  Indices seen;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Indices indices = parts[i].indices();
    if (i + 3 < parts.size()) REQUIRE(indices == whole[i].indices());
    REQUIRE(parts[i].size() <= 24);
    REQUIRE(parts[i].size() > 0);
    for (std::size_t row = 0; row < indices.size(); ++row) {
      REQUIRE(parts[i].size() * length_of(indices[row]) <= 600);
      REQUIRE(noise[indices[row]] == parts[i][1].const_data_ptr<float>()[2 * row]);
      seen.push_back(indices[row]);
    }
  }
  CHECK(sorted(seen) == up_to(size));
}

TEST_CASE("a budget's order is pinned, and reads only a window ahead") {
  std::atomic<int> measures = 0;
  const auto huge = with_lengths(numbered(1'000'000'000'000),
                                 [&](std::int64_t i) { return ++measures, length_of(i); });
  const Loader loader(huge,
                      {.batch_size = 4, .order = Order::shuffled, .seed = 7, .max_tokens = 100});
  auto batch = loader.epoch(3).begin();
  CHECK(batch->indices() == Indices{769340597048});
  CHECK((++batch)->indices() == Indices{11061090194});
  CHECK(measures == 16384);
  CHECK_ERROR(argument, "epochs differ", loader.size());
}

TEST_CASE("an example over the budget follows on_error, and a position needs the same budget") {
  const auto dataset =
      with_lengths(numbered(6), [](std::int64_t index) { return index == 4 ? 11 : 2; });
  CHECK_ERROR(argument, "example 4 failed: its length is 11, but max_tokens is 10",
              gather(Loader(dataset, {.batch_size = 3, .max_tokens = 10}).epoch(0)));
  const Loader skipping(
      dataset,
      {.batch_size = 3, .on_error = OnError::skip, .on_skip = [](auto&) {}, .max_tokens = 10});
  CHECK(gather(skipping.epoch(0)) == Indices{0, 1, 2, 3, 5});
  CHECK(skipping.epoch(0).size() == 2);
  CHECK_ERROR(argument, "3 rows and 10 tokens",
              Loader(dataset, {.batch_size = 3, .max_tokens = 11})
                  .epoch(0, skipping.batch(0, 0).position()));
  CHECK_ERROR(argument, "with_lengths", Loader(numbered(1), {.max_tokens = 10}));
}

TEST_CASE("a budget fills its batches without a batch_size") {
  std::int64_t batches = 0;
  std::int64_t tokens = 0;
  for (const Batch& batch : Loader(documents(1000), {.max_tokens = 6000}).epoch(0)) {
    REQUIRE(batch["tokens"].numel() <= 6000);
    ++batches;
    tokens += batch["tokens"].numel();
  }
  CHECK(tokens > batches * 5500);
}

TEST_CASE("a budget gives no rank an empty batch, also after resuming in its last steps") {
  Random random(3);
  int cut_batches = 0;
  for (int round = 0; round < 60; ++round) {
    // The last round's second window has fewer examples than there are ranks.
    const std::int64_t size = round == 59 ? 16'387 : random.integer(100, 200);
    const LoaderOptions options{
        .batch_size = 64, .order = Order::shuffled, .workers = 0, .max_tokens = 410};
    const auto dataset = documents(size);
    Indices seen;
    Value position;
    for (const Batch& batch : on_ranks(8, dataset, options, 0, position)) {
      REQUIRE(batch.size() > 0);
      REQUIRE(batch["tokens"].numel() <= 410);
      std::ranges::copy(batch.indices(), std::back_inserter(seen));
      Value cut = batch.position();
      if (!cut.as<Dict>().contains("row") || seen.size() % 8 != 0) continue;
      ++cut_batches;
      const auto rest = on_ranks(1, dataset, options, 0, cut);
      REQUIRE(std::ranges::find(seen, rest.front().indices().front()) == seen.end());
    }
    REQUIRE(sorted(seen) == up_to(size));
  }
  CHECK(cut_batches > 0);
}

TEST_CASE("a budget whose examples cannot reach every rank says what to set") {
  const auto dataset = with_lengths(numbered(10), [](std::int64_t) { return 9; });
  LoaderOptions options{.shard = {3, 4}, .max_tokens = 10};
  CHECK_ERROR(argument, "set drop_last, or allow_empty_batches", Loader(dataset, options).epoch(0));
  options.allow_empty_batches = true;
  CHECK(Loader(dataset, options).batch(0, 2).size() == 0);
  options.drop_last = true;
  CHECK(Loader(dataset, options).epoch(0).size() == 2);
}

TEST_CASE("a batch never exceeds its budget, whatever made the lengths wrong") {
  const std::vector<Field> fields{{"tokens", at::kShort, {-1}, Extent::padded},
                                  {"mask", at::kShort, {-1}, Extent::padded}};
  const auto scaled = [&](std::int64_t factor) {
    return transform(documents(100), fields, [=](const Dict& in, Row& out) {
      const std::int64_t length = in["tokens"].as<at::Tensor>().size(0);
      out.resize(0, factor * length);
      out.resize(1, length);
      (void)out.span<std::int16_t>(0);
      (void)out.span<std::int16_t>(1);
    });
  };
  const auto largest_batch = [](const std::shared_ptr<Dataset>& dataset) {
    std::int64_t largest = 0;
    for (const Batch& batch : Loader(dataset, {.max_tokens = 2000}).epoch(0)) {
      largest = std::max(largest, batch["tokens"].numel());
    }
    return largest;
  };
  CHECK_ERROR(argument, "with_lengths, after any transform", largest_batch(scaled(4)));
  CHECK_ERROR(argument, "with_lengths", largest_batch(mix({{concat({scaled(4)})}})));
  CHECK_ERROR(argument, "said to have the length 1,",
              largest_batch(with_lengths(documents(100), [](auto) { return 1; })));
  CHECK(largest_batch(scaled(1)) <= 2000);
  CHECK(largest_batch(with_lengths(scaled(4), [](auto i) { return 4 * document_length(i); })) <=
        2000);
}

TEST_CASE("a budget's position resumes only while the lengths make the same batches") {
  const auto cut_to = [](std::int64_t longest) {
    const auto length = [=](std::int64_t index) {
      return std::min(document_length(index), longest);
    };
    return Loader(with_lengths(numbered(4000), length),
                  {.order = Order::shuffled, .workers = 0, .max_tokens = 4000});
  };
  const Dict position = cut_to(400).batch(0, 80).position();
  CHECK(cut_to(500).epoch(0, position).size() == cut_to(400).epoch(0).size() - 81);
  CHECK_ERROR(changed, "lengths have changed", cut_to(360).epoch(0, position));
  CHECK(cut_to(360).epoch(1, position).size() > 0);
  Dict edited = position;
  edited.erase("lengths");
  CHECK(cut_to(360).epoch(0, edited).size() == cut_to(360).epoch(0).size() - 81);
}
