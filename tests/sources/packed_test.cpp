#include <hodcart/files.hpp>

#include "sources/documents.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// With masked labels, a weight for each token, and no way to read a range.
std::shared_ptr<Dataset> in_memory(const Documents& documents) {
  const auto fill = [documents](Row& row) {
    const Indices& tokens = documents[row.index()];
    for (const std::size_t field : {0, 1, 2}) row.resize(field, std::ssize(tokens));
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      row.span<std::int32_t>(0)[i] = static_cast<std::int32_t>(tokens[i]);
      row.span<std::int64_t>(1)[i] = tokens[i] % 2 == 0 ? -100 : tokens[i];
      row.span<float>(2)[2 * i + 1] = static_cast<float>(tokens[i]);
    }
  };
  return with_lengths(make_dataset(std::ssize(documents),
                                   {{"ids", at::kInt, {-1}, Extent::padded},
                                    {"labels", at::kLong, {-1}, Extent::padded},
                                    {"weights", at::kFloat, {-1, 2}, Extent::padded}},
                                   fill),
                      [documents](std::int64_t index) { return std::ssize(documents[index]); });
}

Batch all_rows(const std::shared_ptr<Dataset>& rows) {
  return Loader(rows, {.batch_size = 1 << 20, .workers = 1}).batch(0, 0);
}

}  // namespace

TEST_CASE("every token comes once, with its target, position and segment") {
  const Packing packing = GENERATE(Packing::chop, Packing::whole);
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    const Folder folder;
    const std::int64_t length = random.integer(1, 20);
    Documents documents = random_documents(random, random.integer(1, 40), 30);
    documents.push_back({60'000});
    std::map<std::int64_t, std::pair<const Indices*, std::int64_t>> unseen;
    for (const Indices& document : documents) {
      for (std::int64_t i = 0; i < std::ssize(document); ++i) unseen[document[i]] = {&document, i};
    }
    const auto half = documents.begin() + std::ssize(documents) / 2;
    const auto files = token_files({write_megatron(folder, "a", {documents.begin(), half}),
                                    write_megatron(folder, "b", {half, documents.end()})});
    const Batch batch = all_rows(packed(files, {.length = length, .packing = packing}));
    const Indices tokens = elements(batch["tokens"]);
    const Indices targets = elements(batch["targets"]);
    const Indices positions = elements(batch["positions"]);
    const Indices segments = elements(batch["segments"]);

    const Indices* last = nullptr;
    for (std::int64_t i = 0, segment = 0, position = 0; i < std::ssize(tokens); ++i) {
      if (i % length == 0) last = nullptr, segment = 0;
      if (tokens[i] == 0) {
        REQUIRE(std::array{targets[i], positions[i], segments[i]} ==
                std::array<std::int64_t, 3>{-100, 0, 0});
        REQUIRE((packing == Packing::whole || unseen.empty()));
        continue;
      }
      REQUIRE(unseen.contains(tokens[i]));
      if (packing == Packing::chop) REQUIRE(tokens[i] == unseen.begin()->first);
      const auto [document, offset] = unseen.extract(tokens[i]).mapped();
      if (std::exchange(last, document) != document) ++segment, position = 0;
      if (packing == Packing::whole) REQUIRE(position == offset % length);
      REQUIRE(targets[i] == (offset + 1 < std::ssize(*document) ? (*document)[offset + 1] : -100));
      REQUIRE(std::pair(positions[i], segments[i]) == std::pair(position++, segment));
    }
    REQUIRE(unseen.empty());

    const Batch wrapped = all_rows(packed(concat({subset(files, up_to(files->size()))}),
                                          {.length = length, .packing = packing}));
    const Batch tuned = all_rows(
        packed(in_memory(documents),
               {.length = length, .packing = packing, .tokens = "ids", .labels = "labels"}));
    for (const char* field : {"tokens", "targets", "positions", "segments"})
      REQUIRE(wrapped[field].equal(batch[field]));
    REQUIRE(tuned["tokens"].equal(batch["tokens"]));
    REQUIRE(tuned["targets"].equal(
        batch["targets"].masked_fill(batch["targets"].remainder(2).eq(0), -100)));
    REQUIRE(tuned["weights"].sum(2).to(at::kLong).equal(batch["tokens"]));
  }
}

// Stored positions rely on these values. They must never change.
TEST_CASE("the layout of whole documents is pinned") {
  Random random(7);
  const auto rows =
      packed(in_memory(random_documents(random, 9, 12)),
             {.length = 8, .packing = Packing::whole, .padding = -1, .tokens = "ids"});
  CHECK(elements(all_rows(rows)["tokens"]) ==
        Indices{38, 39, 40, 41, 59, 60, 61, 37, 1,  2,  3,  4,  5,  6,  7,  8,
                11, 12, 13, 14, 15, 16, 17, 18, 21, 22, 23, 24, 25, 26, 27, 28,
                9,  10, 19, 20, 50, -1, -1, -1, 29, 30, 31, 32, 33, 34, 35, 36,
                42, 43, 44, 45, 46, 47, 48, 49, 51, 52, 53, 54, 55, 56, 57, 58});
}

TEST_CASE("a packed mix that stops on 2 ranks goes on with 3, from a file, as if unbroken") {
  const Folder folder;
  Random random(2);
  const auto a = write_megatron(folder, "a", random_documents(random, 50, 40));
  const auto b = write_megatron(folder, "b", random_documents(random, 20, 40));
  const auto blend = [&] {
    return mix({{packed(token_files({a}), {.length = 16}), 2},
                {packed(token_files({b}), {.length = 16, .packing = Packing::whole}), 1}},
               {.size = 150, .seed = 1, .changes = {{170, {1, 3}}}});
  };
  // Places go to the ranks in turn.
  const auto rows_of = [](const std::vector<Batch>& batches, std::size_t world, Documents& rows) {
    for (std::size_t step = 0; step < batches.size(); step += world) {
      for (std::int64_t row = 0; row < batches[step].size(); ++row) {
        for (const Batch& batch : std::span(batches).subspan(step, world)) {
          if (row < batch.size()) rows.push_back(elements(batch["targets"][row]));
        }
      }
    }
  };
  Value position;
  Documents unbroken;
  rows_of(on_ranks(1, blend(), {.batch_size = 7}, 1, position), 1, unbroken);
  position = {};
  Documents resumed;
  rows_of(on_ranks(2, blend(), {.batch_size = 4}, 1, position, 5), 2, resumed);
  save(position, folder / "position.pt");
  position = load(folder / "position.pt");
  rows_of(on_ranks(3, blend(), {.batch_size = 5}, 1, position), 3, resumed);
  CHECK(unbroken.size() == 150);
  CHECK(resumed == unbroken);
}

TEST_CASE("segments become a mask, or cumulative lengths") {
  const at::Tensor segments =
      at::arange(6).view({2, 3}).remainder(5).div(3, "floor").neg().add(1).flip(0);
  REQUIRE(elements(segments) == Indices{0, 0, 1, 1, 1, 1});
  CHECK(elements<int>(cumulative_lengths(segments)) == std::vector{0, 2, 3, 6});
  CHECK(elements(attention_mask(segments)[0][0].to(at::kLong)) ==
        Indices{1, 0, 0, 1, 1, 0, 0, 0, 1});
}

TEST_CASE("packed refuses what it cannot pack") {
  const auto documents = in_memory({{1, 2, 3}});
  CHECK_ERROR(argument, "with_lengths", packed(numbered(1)));
  CHECK_ERROR(argument, "mix last", packed(mix({{documents, 1}})));
  CHECK_ERROR(argument, R"(no field "tokens")", packed(documents));
  CHECK_ERROR(argument, "one whole number", packed(documents, {.tokens = "weights"}));
  CHECK_ERROR(argument, "not 0", packed(documents, {.length = 0, .tokens = "ids"}));
  CHECK_ERROR(argument, "has the length 2",
              all_rows(packed(with_lengths(documents, [](auto) { return 2; }), {.tokens = "ids"})));
}

TEST_CASE("the targets come from a field named labels, if that can hold them") {
  const auto with_labels = [](const Indices& labels) {
    const std::vector<Field> fields{{"tokens", at::kLong, {-1}, Extent::padded},
                                    {"labels", at::kLong, {-1}, Extent::padded, -100}};
    const auto fill = [=](Row& row) {
      row.resize(0, 4);
      row.resize(1, 4);
      std::ranges::copy(Indices{5, 6, 7, 8}, row.span<std::int64_t>(0).begin());
      std::ranges::copy(labels, row.span<std::int64_t>(1).begin());
    };
    return with_lengths(make_dataset(1, fields, fill), [](std::int64_t) { return 4; });
  };
  const auto field_of = [](const std::shared_ptr<Dataset>& rows, const char* field = "targets") {
    return gather(Loader(rows).epoch(0), field);
  };
  const auto chat = packed(with_labels({-100, -100, 7, 8}), {.length = 3});
  CHECK(field_of(chat) == Indices{-100, 7, 8, -100, -100, -100});
  CHECK(field_of(chat, "labels") == Indices{-100, -100, 7, 8, -100, -100});

  const auto tagged = with_labels({5, 6, 7, 1});
  CHECK_ERROR(argument, "the option `labels`", example(*packed(tagged, {.length = 3}), 0));
  CHECK(field_of(packed(tagged, {.length = 4, .labels = "labels"})) == Indices{6, 7, 1, -100});
  CHECK(field_of(packed(tagged, {.length = 4, .labels = "tokens"})) == Indices{6, 7, 8, -100});
}
