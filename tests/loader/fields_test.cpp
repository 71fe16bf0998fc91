#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

Batch batch_of(std::vector<Field> fields, std::function<void(Row&)> fill) {
  return Loader(make_dataset(3, std::move(fields), std::move(fill)), {.batch_size = 3}).batch(0, 0);
}

}  // namespace

TEST_CASE("spans and tensors write the same row, in either memory format") {
  const bool channels_last = GENERATE(false, true);
  const at::Tensor picture = at::arange(24.0).view({2, 3, 4});
  const Batch batch =
      batch_of({{.name = "image", .shape = {2, 3, 4}, .channels_last = channels_last},
                {"none", at::kHalf, {0}}},
               [&](Row& row) {
                 row.tensor("image").copy_(picture);
                 row.span<float>("image")[0] = static_cast<float>(row.index());
               });
  CHECK(batch["image"][0].equal(picture));
  CHECK(batch["image"][2][0][0][0].item<float>() == 2);
  CHECK(batch["image"].is_contiguous(at::MemoryFormat::ChannelsLast) == channels_last);
  CHECK(batch["none"].sizes() == at::IntArrayRef{3, 0});
}

TEST_CASE("a padded field is as long as the batch's longest row") {
  const Batch batch = batch_of({{"tokens", at::kLong, {100}, Extent::padded, -1}}, [](Row& row) {
    row.resize(0, row.index());
    std::ranges::fill(row.span<std::int64_t>(0), 10 * row.index());
  });
  CHECK(batch["tokens"].sizes() == at::IntArrayRef{3, 2});
  CHECK(elements(batch["tokens"]) == Indices{-1, -1, 10, -1, 20, 20});
  CHECK(elements(batch.lengths("tokens")) == Indices{0, 1, 2});
  CHECK_ERROR(argument, "not ragged", batch.list("tokens"));
}

TEST_CASE("a ragged field gives a tensor for each example") {
  const Batch batch = batch_of({{"boxes", at::kFloat, {-1, 4}, Extent::ragged},
                                {"mask", at::kBool, {9, -1}, Extent::ragged}},
                               [](Row& row) {
                                 row.resize("boxes", row.index());
                                 row.resize("mask", {2, row.index() + 1});
                                 row.tensor("boxes").fill_(row.index());
                                 row.tensor("mask").fill_(true);
                               });
  CHECK(batch.list("boxes").at(0).sizes() == at::IntArrayRef{0, 4});
  CHECK(batch.list("boxes").at(2).equal(2 * at::ones({2, 4})));
  CHECK(batch.list("mask").at(2).sizes() == at::IntArrayRef{2, 3});
  CHECK_ERROR(argument, "batch.list", batch["boxes"]);
  CHECK_ERROR(argument, "not padded", batch.lengths("boxes"));
}

TEST_CASE("a mistake in fill is an error, never stale or stray memory") {
  const auto fixed = [](std::function<void(Row&)> fill) {
    return batch_of({{"x", at::kFloat, {2}}}, std::move(fill));
  };
  const auto padded = [](std::function<void(Row&)> fill) {
    return batch_of({{"x", at::kFloat, {5, 2}, Extent::padded}}, std::move(fill));
  };
  CHECK_ERROR(argument, R"("x" holds float32, but the span asks for float64)",
              fixed([](Row& row) { (void)row.span<double>(0); }));
  CHECK_ERROR(argument, "no field 1", fixed([](Row& row) { (void)row.span<float>(1); }));
  CHECK_ERROR(argument, R"(no field "y"; the dataset has "x")",
              fixed([](Row& row) { (void)row.tensor("y"); }));
  CHECK_ERROR(argument, R"(did not write field "x")", fixed([](Row&) {}));
  CHECK_ERROR(damaged, "not resizable", fixed([](Row& row) { row.tensor(0).resize_({4}); }));
  CHECK_ERROR(argument, "fixed shape", fixed([](Row& row) { row.resize(0, 1); }));
  CHECK_ERROR(argument, "row.resize", padded([](Row& row) { (void)row.span<float>(0); }));
  CHECK_ERROR(argument, "row.resize", padded([](Row&) {}));
  CHECK_ERROR(argument, "did not write", padded([](Row& row) { row.resize(0, 1); }));
  CHECK_ERROR(argument, "length 6, but its maximum is 5",
              padded([](Row& row) { row.resize(0, 6); }));
  CHECK_ERROR(argument, "cannot have the sizes [1, 3]",
              padded([](Row& row) { row.resize(0, {1, 3}); }));
  CHECK_ERROR(argument, R"(the dataset has "index", "noise")",
              Loader(numbered(1)).batch(0, 0)["label"]);
}

TEST_CASE("a bad Field is refused when the loader is made") {
  const auto with = [](std::vector<Field> fields) {
    return Loader(make_dataset(1, std::move(fields), [](Row&) {}));
  };
  CHECK_ERROR(argument, "no name", with({Field()}));
  CHECK_ERROR(argument, "named twice", with({{"x"}, {"x"}}));
  CHECK_ERROR(argument, "cannot be negative", with({{"x", at::kFloat, {2, -2}, Extent::padded}}));
  CHECK_ERROR(argument, "quantized", with({{"x", at::kQInt8}}));
  CHECK_ERROR(argument, "at least one size", with({{"x", at::kFloat, {}, Extent::ragged}}));
  CHECK_ERROR(argument, "uint8 cannot hold", with({{"x", at::kByte, {2}, Extent::padded, -1}}));
  CHECK_ERROR(argument, "channels_last",
              with({{.name = "x", .shape = {2}, .channels_last = true}}));
  CHECK_ERROR(argument, "2^63 bytes", with({{"x", at::kFloat, {1LL << 40, 1LL << 40}}}));
}

TEST_CASE("a field starts as zeros, also in memory that is used again") {
  const auto one_hot = make_dataset(640,
                                    {{"span", at::kFloat, {10}},
                                     {"tensor", at::kFloat, {10}},
                                     {"short", at::kLong, {-1}, Extent::padded}},
                                    [](Row& row) {
                                      row.span<float>(0)[row.index() % 10] = 1;
                                      row.span<float>(0)[row.index() % 10] += 1;
                                      row.tensor(1)[row.index() % 7] = 1;
                                      row.resize(2, 20);
                                      row.span<std::int64_t>(2)[row.index() % 20] = 1;
                                    });
  for (const Batch& batch :
       Loader(one_hot, {.batch_size = 8, .workers = GENERATE(0, 2)}).epoch(0)) {
    REQUIRE(std::array{total(batch[0]), total(batch[1]), total(batch[2])} ==
            std::array{16., 8., 8.});
  }
}

TEST_CASE("a padded field varies in its sizes of -1, and its lengths are the first of them") {
  const Batch batch =
      batch_of({{"mel", at::kLong, {2, -1}, Extent::padded, 9},
                {"grid", at::kLong, {-1, -1}, Extent::padded}},
               [](Row& row) {
                 row.resize("mel", row.index());
                 row.tensor("mel").copy_(at::arange(2 * row.index()).view({2, row.index()}));
                 row.resize("grid", {2 - row.index(), 1 + row.index()});
                 row.tensor("grid").fill_(1);
               });
  CHECK(batch["mel"].sizes() == at::IntArrayRef{3, 2, 2});
  CHECK(elements(batch["mel"]) == Indices{9, 9, 9, 9, 0, 9, 1, 9, 0, 1, 2, 3});
  CHECK(elements(batch.lengths("mel")) == Indices{0, 1, 2});
  CHECK(elements(batch["grid"]) == Indices{1, 0, 0, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  CHECK(elements(batch.lengths("grid")) == Indices{2, 1, 0});
  CHECK_ERROR(argument, "cannot have the sizes [3, 1]",
              batch_of({{"mel", at::kLong, {2, -1}, Extent::padded}},
                       [](Row& row) { row.resize(0, {3, 1}); }));
}

TEST_CASE("a small padded batch never lies in a large one's buffer") {
  const auto uneven = make_dataset(40, {{"x", at::kByte, {-1}, Extent::padded}}, [](Row& row) {
    row.resize(0, row.index() % 2 == 0 ? 1 << 20 : 10);
    row.span<std::uint8_t>(0)[0] = 1;
  });
  std::set<const void*> large;
  std::vector<Batch> small;
  for (const Batch& batch : Loader(uneven, {.workers = 0}).epoch(0)) {
    batch[0].numel() > 10 ? void(large.insert(batch[0].const_data_ptr())) : small.push_back(batch);
  }
  CHECK(large.size() == 1);
  for (const Batch& batch : small) CHECK_FALSE(large.contains(batch[0].const_data_ptr()));
}

TEST_CASE("a batch transform changes, adds and removes tensors, with numbers of its own") {
  const auto sentences = make_dataset(16,
                                      {{"x", at::kLong, {-1}, Extent::padded},
                                       {"boxes", at::kLong, {-1}, Extent::ragged},
                                       {"y", at::kLong}},
                                      [](Row& row) {
                                        for (const char* name : {"x", "boxes"})
                                          row.resize(name, 3), row.tensor(name).fill_(row.index());
                                        row.span<std::int64_t>("y")[0] = 1;
                                      });
  const auto loader = [&](int rank, int workers) {
    return Loader(sentences, {.batch_size = 4,
                              .workers = workers,
                              .shard = {rank, 2},
                              .transform = [](Dict& tensors, Random& random) {
                                tensors.set("x", tensors["x"].as<at::Tensor>().slice(1, 0, 2));
                                tensors["x.lengths"].as<at::Tensor>().clamp_max_(2);
                                tensors.set("noise", at::ones({1}) * random.uniform());
                                tensors.erase("y");
                              }});
  };
  const Batch batch = loader(0, 2).batch(0, 0);
  CHECK(elements(batch["x"]) == Indices{0, 0, 2, 2, 4, 4, 6, 6});
  CHECK(elements(batch.lengths("x")) == Indices(4, 2));
  CHECK(batch.list("boxes").size() == 4);
  CHECK_ERROR(argument, R"(no field "y")", batch["y"]);
  std::set<float> noises;
  for (const int rank : {0, 1}) {
    for (const int epoch : {0, 1}) {
      const auto noise = gather<float>(loader(rank, 0).epoch(epoch), "noise");
      CHECK(noise == gather<float>(loader(rank, 3).epoch(epoch), "noise"));
      noises.insert(noise.begin(), noise.end());
    }
  }
  CHECK(noises.size() == 8);
  CHECK_ERROR(argument, R"("n" has 1)",
              Loader(sentences, {.transform = [](Dict& tensors, Random&) { tensors.set("n", 1); }})
                  .batch(0, 0));
}
