#include "dataset/reviews.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

std::shared_ptr<Dataset> with_chars(const std::shared_ptr<const Dataset>& dataset) {
  return with_fields(dataset, {{"chars", at::kLong, {}}}, [](const Example& in, Row& out) {
    out.span<std::int64_t>("chars")[0] = std::ssize(in.text("text"));
  });
}

std::shared_ptr<Dataset> with_doubled_tokens(const std::shared_ptr<const Dataset>& dataset) {
  return with_fields(dataset, {{"tokens", at::kLong, {-1}, Extent::padded}},
                     [](const Example& in, Row& out) {
                       const std::span<const std::int32_t> tokens = in.span<std::int32_t>("tokens");
                       out.resize(0, 2 * std::ssize(tokens));
                       for (std::size_t i = 0; i < 2 * tokens.size(); ++i)
                         out.span<std::int64_t>(0)[i] = tokens[i / 2];
                     });
}

std::shared_ptr<Dataset> with_noise(const std::shared_ptr<const Dataset>& dataset,
                                    const char* name) {
  return with_fields(dataset, {{name, at::kLong, {}}}, [](const Example&, Row& out) {
    out.span<std::int64_t>(0)[0] = out.random().integer(0, 1 << 30);
  });
}

std::shared_ptr<Dataset> with_true_lengths(const std::shared_ptr<const Dataset>& dataset) {
  return with_lengths(dataset, [](std::int64_t index) { return index % 9 + 1; });
}

}  // namespace

TEST_CASE("with_fields adds and replaces fields, and passes the others on") {
  const auto mapped = with_doubled_tokens(with_chars(reviews(100)));
  const Batch batch = Loader(mapped, {.batch_size = 30, .workers = GENERATE(0, 4)}).batch(0, 1);
  CHECK(mapped->fields()[3].dtype == at::kLong);
  CHECK(mapped->fields()[4].name == "chars");
  for (std::int64_t row = 0; row < 30; ++row) {
    const std::int64_t id = 30 + row;
    CHECK(batch["id"][row].item<std::int64_t>() == id);
    CHECK(batch.texts("text")[row] == review_of(id));
    CHECK(batch["chars"][row].item<std::int64_t>() == std::ssize(review_of(id)));
    CHECK(batch.lengths("tokens")[row].item<std::int64_t>() == 2 * (id % 9 + 1));
    CHECK(batch["tokens"][row][1].item<std::int64_t>() == id);
  }
}

TEST_CASE("an Example reads each kind of field, and refuses another") {
  const auto lists =
      with_fields(reviews(20), {text_list_field("words")}, [](const Example& in, Row& out) {
        const std::array<std::string_view, 3> words{"", in.text("text"), "é"};
        out.set_texts(0, std::span(words).first(in.index() % 4));
      });
  const auto read = [&](const std::function<void(const Example&)>& look) {
    return example(
        *with_fields(lists, {{"none", at::kLong, {0}}}, [&](const Example& in, Row&) { look(in); }),
        11);
  };
  read([](const Example& in) {
    CHECK(in.index() == 11);
    CHECK(in.integer("id") == 11);
    CHECK(in.number("id") == 11);
    CHECK(in.number("score") == 1);
    CHECK(in.sizes("tokens")[0] == 3);
    CHECK(elements<std::int32_t>(in.tensor("tokens")) == std::vector{11, 12, 13});
    CHECK(std::vector<std::string_view>(in.texts("words")) ==
          std::vector<std::string_view>{"", "aaaa11", "é"});
  });
  CHECK_ERROR(argument, "\"absent\"", read([](const Example& in) { (void)in.number("absent"); }));
  CHECK_ERROR(argument, "\"score\"", read([](const Example& in) { (void)in.integer("score"); }));
  CHECK_ERROR(argument, "\"tokens\"", read([](const Example& in) { (void)in.number("tokens"); }));
  CHECK_ERROR(argument, "\"words\"", read([](const Example& in) { (void)in.text("words"); }));
  CHECK_ERROR(argument, "\"text\"", read([](const Example& in) { (void)in.texts("text"); }));
  CHECK_ERROR(argument, "\"id\"", read([](const Example& in) { (void)in.span<float>("id"); }));

  const Batch batch = Loader(lists, {.batch_size = 3}).batch(0, 0);
  CHECK(batch.text_lists("words") ==
        std::vector<std::vector<std::string_view>>{{}, {""}, {"", "aa2"}});
  CHECK_ERROR(argument, "text_lists", batch.texts("words"));
}

TEST_CASE(
    "a map's function writes all of its fields and no other, and its error names the example") {
  const auto with = [](const std::function<void(const Example&, Row&)>& write) {
    return Loader(with_fields(reviews(9), {{"new", at::kLong, {}}}, write), {.batch_size = 9})
        .batch(0, 0);
  };
  CHECK_ERROR(argument, "\"new\"", with([](const Example&, Row&) {}));
  CHECK_ERROR(argument, "\"id\"", with([](const Example&, Row& out) { (void)out.tensor("id"); }));
  CHECK_ERROR(damaged, "example 4", with([](const Example& in, Row& out) {
                out.span<std::int64_t>(0)[0] = std::stol(in.index() == 4 ? "four" : "1");
              }));
}

TEST_CASE("no map passes on lengths or constancy that it may have broken") {
  const auto measured = with_true_lengths(reviews(300));
  CHECK(with_chars(measured)->length(7, 0) == 8);
  CHECK(rename_fields(select_fields(measured, {"tokens"}), {{"tokens", "ids"}})->length(7, 0) == 8);
  CHECK_FALSE(select_fields(measured, {"text"})->has_lengths());
  const auto doubled = with_doubled_tokens(measured);
  CHECK_FALSE(doubled->has_lengths());
  CHECK_ERROR(argument, "with_lengths", doubled->length(0, 0));

  std::int64_t tokens = 0;
  for (const Batch& batch : Loader(doubled, {.max_tokens = 60}).epoch(0)) {
    CHECK(batch["tokens"].numel() <= 60);
    tokens += batch.lengths("tokens").sum().item<std::int64_t>();
  }
  CHECK(packed(doubled, {.length = 1})->size() == tokens);
  CHECK_ERROR(argument, "with_lengths", packed(with_doubled_tokens(with_noise(measured, "noise"))));

  const auto stored = cached(reviews(5));
  CHECK(select_fields(stored, {"id"})->is_constant());
  CHECK_FALSE(with_chars(stored)->is_constant());
}

TEST_CASE("select_fields saves the work of the others, and changes no value") {
  std::atomic<int> texts = 0;
  const auto source = reviews(40, [&](Row& row) { texts += row.wants("text") ? 1 : 0; });
  const auto noisy = with_noise(with_chars(with_noise(source, "first")), "second");
  CHECK(column_of(select_fields(noisy, {"score", "id"})) == up_to(40));
  CHECK(texts == 0);
  for (const char* field : {"first", "chars", "second"}) {
    CHECK(column_of(select_fields(noisy, {field}), field) == column_of(noisy, field));
  }
  CHECK_ERROR(argument, "\"absent\"", select_fields(source, {"absent"}));
  CHECK_ERROR(argument, "\"id\"", select_fields(source, {"id", "id"}));
}

TEST_CASE("zip joins fields, and rename_fields settles their names") {
  const at::Tensor numbers = at::arange(500);
  const auto left = tensor_dataset({{"x", numbers}, {"z", numbers * 3}});
  const auto right = tensor_dataset({{"z", numbers * 4}, {"x", numbers * 2}});
  const auto pairs = zip({left, rename_fields(select_fields(right, {"x"}), {{"x", "y"}})});
  for (const Batch& batch : Loader(pairs, {.batch_size = 200, .order = Order::shuffled}).epoch(0)) {
    CHECK(elements(batch["x"]) == batch.indices());
    CHECK(batch["y"].equal(batch["x"] * 2));
    CHECK(batch["z"].equal(batch["x"] * 3));
  }
  CHECK(column_of(rename_fields(left, {{"x", "z"}, {"z", "x"}}), "z") == up_to(500));
  CHECK_ERROR(argument, "rename_fields", zip({left, right}));
  CHECK_ERROR(argument, "499", zip({left, reviews(499)}));
  CHECK_ERROR(argument, "mix", zip({mix({{left}})}));
  CHECK_ERROR(argument, "\"z\"", rename_fields(left, {{"x", "z"}}));

  const auto twins = zip(
      {with_noise(select_fields(left, {"x"}), "a"), with_noise(select_fields(left, {"z"}), "b")});
  CHECK(column_of(twins, "a") != column_of(twins, "b"));
  CHECK(zip({with_true_lengths(reviews(500)), left})->length(7, 0) == 8);
}

TEST_CASE("a ragged field is one buffer with offsets, at any number of workers") {
  const auto shapes = make_dataset(400,
                                   {{"boxes", at::kFloat, {-1, 4}, Extent::ragged},
                                    {"mask", at::kShort, {2, -1}, Extent::ragged}},
                                   [](Row& row) {
                                     if (row.index() == 5) throw std::runtime_error("bad");
                                     row.resize("boxes", 3000);
                                     row.resize("boxes", row.index() % 3 * 500);
                                     row.resize("mask", {1, row.index() % 4});
                                     row.tensor("boxes").fill_(row.index());
                                     row.tensor("mask").fill_(row.index());
                                   });
  const bool transforms = GENERATE(false, true);
  LoaderOptions options{.batch_size = 200,
                        .workers = GENERATE(0, 4),
                        .on_error = OnError::skip,
                        .on_skip = [](auto&) {}};
  if (transforms) {
    options.transform = [](Dict& tensors, Random&) {
      List copies;
      for (const Value& row : tensors["mask"].as<List>())
        copies.push_back(row.as<at::Tensor>().clone());
      tensors.set("mask", copies);
    };
  }
  const Batch batch = Loader(shapes, options).batch(0, 0);
  const Indices offsets = elements(batch.offsets("boxes"));
  const std::vector<at::Tensor> boxes = batch.list("boxes");
  const std::vector<at::Tensor> masks = batch.list("mask");
  REQUIRE(offsets.size() == 200);
  CHECK(batch.values("boxes").sizes() == at::IntArrayRef{offsets.back(), 4});
  CHECK(batch.values("mask").sizes() == at::IntArrayRef{elements(batch.offsets("mask")).back()});
  for (std::size_t row = 0; row < 199; ++row) {
    const std::int64_t index = batch.indices()[row];
    CHECK(boxes[row].equal(at::ones({index % 3 * 500, 4}) * index));
    CHECK(boxes[row].equal(batch.values("boxes").slice(0, offsets[row], offsets[row + 1])));
    CHECK(masks[row].equal(at::ones({1, index % 4}, at::kShort) * index));
    CHECK(masks[row].is_alias_of(batch.values("mask")));
  }
  CHECK_ERROR(argument, "\"boxes\"", batch.texts("boxes"));
}

TEST_CASE("prefetching follows the size of ragged, padded and sampled batches") {
  constexpr std::int64_t row_bytes = 256 << 10;
  const Extent extent = GENERATE(Extent::ragged, Extent::padded, Extent::fixed);
  std::atomic<std::int64_t> filled = 0;
  const auto large =
      make_dataset(100'000, {{"x", at::kByte, {extent == Extent::fixed ? row_bytes : -1}, extent}},
                   [&](Row& row) {
                     if (extent != Extent::fixed) row.resize(0, row_bytes);
                     row.uninitialized_span<std::uint8_t>(0)[0] = 1;
                     ++filled;
                   });
  LoaderOptions options{.batch_size = 64, .workers = 32};
  if (extent == Extent::fixed)
    options = {.workers = 32, .sampler = {100, [](auto...) { return up_to(64); }}};
  const Loader loader(large, options);
  auto batch = loader.epoch(0).begin();
  for (int step = 0; step < 3; ++step) ++batch;
  REQUIRE(eventually([&] { return filled >= 6 * 64; }));
  std::this_thread::sleep_for(100ms);
  CHECK(filled == 6 * 64);
}
