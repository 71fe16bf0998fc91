#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

std::shared_ptr<Dataset> table(std::int64_t first, std::int64_t size, bool is_swapped = false) {
  const Dict::Entry x{"index", at::arange(first, first + size)};
  const Dict::Entry y{"y", -at::arange(first, first + size)};
  return tensor_dataset(is_swapped ? Dict{y, x} : Dict{x, y});
}

Batch first_batch(std::vector<Field> fields, std::function<void(Row&)> fill) {
  return Loader(make_dataset(4, std::move(fields), std::move(fill)), {.batch_size = 4}).batch(2, 0);
}

}  // namespace

TEST_CASE("fields meet by name, whether a wrapper calls fill_from or a built-in dataset's fill") {
  const auto inner =
      GENERATE(table(0, 4), subset(table(0, 4), {0, 1, 2, 3}), concat({table(0, 1), table(1, 3)}));
  const bool calls_fill = GENERATE(false, true);
  const auto fill = [&](Row& row) {
    calls_fill ? inner->fill(row) : row.fill_from(*inner, row.index());
  };
  const Batch batch = first_batch({{"epoch", at::kLong}, {"y", at::kLong}}, [&](Row& row) {
    fill(row);
    row.span<std::int64_t>("epoch")[0] = row.epoch();
    row.span<std::int64_t>("y")[0] -= 10;
  });
  CHECK(elements(batch["y"]) == Indices{-10, -11, -12, -13});
  CHECK(elements(batch["epoch"]) == Indices(4, 2));
  CHECK_ERROR(argument, R"(the inner dataset's is "y" (int64 []))",
              first_batch({{"y", at::kByte}}, fill));
  CHECK_ERROR(argument, R"("y" (int64 [0]))", first_batch({{"y", at::kLong, {0}}}, fill));
  CHECK_ERROR(argument, "no example 4 in a dataset of 4",
              Loader(make_dataset(5, inner->fields(), fill)).batch(0, 4));
}

TEST_CASE("fill_from starts from zeros, shares the row's random numbers, and resizes") {
  const auto inner = make_dataset(
      4,
      {{"hot", at::kLong, {4}}, {"text", at::kLong, {-1}, Extent::ragged}, {"drawn", at::kFloat}},
      [](Row& row) {
        row.span<std::int64_t>(0)[row.index()] = 1;
        row.resize(1, row.index()), row.tensor(1).fill_(5);
        row.span<float>(2)[0] = row.random().uniform();
      });
  const auto wrapped = [&](std::int64_t longest) {
    return first_batch({{"text", at::kLong, {longest}, Extent::padded},
                        {"hot", at::kLong, {4}},
                        {"drawn", at::kFloat}},
                       [&](Row& row) {
                         row.fill_from(*inner, 0);
                         const float first = row.span<float>("drawn")[0];
                         row.fill_from(*inner, row.index());
                         row.span<float>("drawn")[0] -= first;
                       });
  };
  CHECK(total(wrapped(3)["hot"]) == 4);
  CHECK(elements(wrapped(3).lengths("text")) == up_to(4));
  CHECK(wrapped(3)["drawn"].ne(0).all().item<bool>());
  CHECK_ERROR(argument, "its maximum is 2", wrapped(2));
}

TEST_CASE("concat joins sources with fields in any order, and empty ones") {
  const auto both =
      concat({table(0, 0), table(0, 700), table(700, 0), table(700, 300, GENERATE(false, true))});
  const Loader loader(both, {.batch_size = 128, .order = Order::shuffled});
  for (const Batch& batch : loader.epoch(0)) {
    REQUIRE(elements(batch["index"]) == batch.indices());
    REQUIRE(batch["y"].equal(-batch["index"]));
  }
  CHECK(concat(split(both, {0.5, 0.5}))->size() == 1000);
  CHECK_ERROR(argument, R"(source 1 has "noise")", concat({table(0, 1), numbered(1)}));
  CHECK_ERROR(argument, "null", concat({table(0, 1), nullptr}));
}

TEST_CASE("transform writes new fields from tensors that it may keep") {
  std::vector<at::Tensor> kept;
  const auto doubled =
      transform(table(0, 6), {{"index", at::kLong, {2}}}, [&](const Dict& in, Row& out) {
        kept.push_back(in["y"].as<at::Tensor>());
        out.tensor("index").fill_(in["index"].as<at::Tensor>());
      });
  CHECK(gather(Loader(doubled, {.batch_size = 3, .workers = 0}).epoch(0)) ==
        Indices{0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5});
  for (int i = 0; i < 6; ++i) CHECK(kept[i].item<int>() == -i);
  CHECK(example(*numbered(9), 5, 1)["noise"].as<at::Tensor>().equal(
      Loader(numbered(9)).batch(1, 5)["noise"][0]));
  CHECK_ERROR(argument, "no example 6", example(*doubled, 6));
}

TEST_CASE("a wrapper of one's own keeps its fill, and an error names the innermost example") {
  struct Negated : DatasetWrapper {
    using DatasetWrapper::DatasetWrapper;
    void fill(Row& row) const override { DatasetWrapper::fill(row), row.tensor("index").neg_(); }
  };
  const auto negated =
      std::make_shared<Negated>(with_lengths(table(0, 3), [](auto index) { return 2 * index; }));
  CHECK(gather(Loader(negated, {.batch_size = 3}).epoch(0)) == Indices{0, -1, -2});
  CHECK(negated->length(2, 0) == 4);

  const auto bad = numbered(50, [](std::int64_t index) {
    if (index == 42) throw std::runtime_error("unreadable");
  });
  const auto wrapped = std::make_shared<Negated>(subset(concat({numbered(5), bad}), {3, 47}));
  CHECK_ERROR(damaged, "example 1 (example 42 of source 1) failed: unreadable",
              gather(Loader(wrapped).epoch(0)));
}

TEST_CASE("live batches end with their channel, and a bad example costs only itself") {
  const Channel<Dict> examples(16);
  const auto send = [&](int n, std::int64_t width = 2) {
    examples.send(
        {{"x", at::ones({width}) * n}, {"n", n}, {"text", at::arange(n)}, {"unused", "a"}});
  };
  const std::vector<Field> fields{
      {"x", at::kFloat, {2}}, {"n", at::kLong}, {"text", at::kLong, {-1}, Extent::padded}};
  send(9);
  CHECK(batches(examples, fields, {.batch_size = 3, .max_wait = 1ms}).begin()->size() == 1);

  for (int n = 0; n < 6; ++n) send(n, n == 1 ? 3 : 2);
  examples.close();
  const LiveBatches range = batches(examples, fields, {.batch_size = 3});
  CHECK_ERROR(argument, R"(field "x" (float32 [2]) cannot take a tensor that is float32 [3])",
              range.begin());
  std::vector<Indices> seen;
  for (const Batch& batch : range) {
    seen.push_back(elements(batch["n"]));
    CHECK(batch.lengths("text").equal(batch["n"]));
    CHECK(total(batch["x"]) == 2 * total(batch["n"]));
    CHECK_ERROR(argument, "no position", batch.position());
  }
  CHECK(seen == std::vector<Indices>{{0, 2, 3}, {4, 5}});
}
