#include <ATen/ops/rand.h>

#include <numeric>
#include <set>

#include "dataset/reviews.hpp"
#include "loader/blocked.hpp"
#include "support/environment.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

bool is_good(const Example& in) { return in.number("score") >= 3; }

std::shared_ptr<Dataset> failing_at(std::int64_t size, std::int64_t period,
                                    ErrorKind kind = ErrorKind::damaged) {
  return reviews(size, [=](Row& row) {
    if (row.index() % period == period - 1) throw Error("torn", kind);
  });
}

}  // namespace

TEST_CASE("filter keeps its source's order and blocks, and decodes each block once") {
  const auto blocked = std::make_shared<Blocked>(Indices(50, 40), 8 * 40 * 8);
  const auto part = split(blocked, {0.8, 0.2})[0];
  Indices expected = column_of(part, "index");
  std::erase_if(expected, [](std::int64_t index) { return index % 3 != 0; });

  const auto fresh = std::make_shared<Blocked>(Indices(50, 40), 8 * 40 * 8);
  Indices done;
  const auto kept = filter(
      split(fresh, {0.8, 0.2})[0], [](const Example& in) { return in.integer("index") % 3 == 0; },
      {.progress = [&](std::uint64_t examples, std::uint64_t) { done.push_back(examples); },
       .workers = GENERATE(0, 1, 4)});
  CHECK(fresh->total_decodes() == 50);
  CHECK(std::ranges::is_sorted(done));
  CHECK(done.back() == 1600);
  CHECK(column_of(kept, "index") == expected);
  CHECK(kept->blocks()->list.size() == 50);
  CHECK(filter(reviews(0), is_good)->size() == 0);
  CHECK_ERROR(argument, "mix", filter(mix({{reviews(5)}}), is_good));
}

TEST_CASE("filter reads only the fields that its function asks for") {
  std::atomic<int> texts = 0;
  const auto source = reviews(1000, [&](Row& row) { texts += row.wants("text") ? 1 : 0; });
  CHECK(filter(source, is_good)->size() == 400);
  CHECK(texts == 0);
  const auto late = filter(source, [](const Example& in) {
    const std::span<const std::int32_t> tokens = in.span<std::int32_t>("tokens");
    return in.index() % 100 == 7 && in.text("text") == review_of(in.index()) &&
           tokens[0] == in.index();
  });
  CHECK(late->size() == 10);
}

TEST_CASE("column gives one field in the dataset's order") {
  const auto part = split(std::make_shared<Blocked>(Indices(9, 100)), {0.5, 0.5})[1];
  CHECK(elements(column(part, "index")) == column_of(part, "index"));
  const at::Tensor pictures = at::rand({7, 3, 2, 2}).to(at::kBFloat16);
  CHECK(column(tensor_dataset({{"x", pictures}}), "x").equal(pictures));
  CHECK(column(reviews(0), "score").sizes() == at::IntArrayRef{0});
  CHECK_ERROR(argument, "\"text\"", column(reviews(3), "text"));
}

TEST_CASE("a pass names a bad example, or reports it and leaves it out") {
  const Folder folder;
  PassOptions options{.cache = GENERATE(false, true) ? folder / "" : ""};
  CHECK_ERROR(damaged, "example 99 failed: torn", column(failing_at(500, 100), "id", options));
  options.on_error = OnError::skip;
  {
    const CapturedLog log;
    CHECK(column(failing_at(500, 100), "id", options).numel() == 495);
    CHECK(filter(failing_at(500, 100), is_good, options)->size() == 195);
    CHECK(column_of(cached(failing_at(200, 100), options)).back() == 198);
    CHECK(std::ranges::count(log.text, '\n') == 12);
    check_contains(log.text, "skipped example 499");
    options.max_skipped = 4;
    CHECK_ERROR(damaged, "max_skipped", column(failing_at(500, 100), "id", options));
  }
  CHECK_ERROR(system, "example 6", filter(failing_at(7, 7, ErrorKind::system), is_good, options));
}

TEST_CASE("a loader never skips a failure of the system, or a file that has changed") {
  const LoaderOptions skipping{.batch_size = 10, .on_error = OnError::skip};
  const auto fails = reviews(10, [](Row& row) {
    if (row.index() == 2) throw std::runtime_error("bad");
    if (row.index() == 7) throw std::bad_alloc();
  });
  CHECK_ERROR(system, "example 7", Loader(fails, skipping).batch(0, 0));
  CHECK_ERROR(changed, "example 9",
              Loader(failing_at(10, 10, ErrorKind::changed), skipping).batch(0, 0));
  const auto no_descriptor =
      reviews(1, [](Row&) { throw std::system_error(EMFILE, std::generic_category()); });
  CHECK_ERROR(system, "example 0", Loader(no_descriptor, skipping).batch(0, 0));
}

TEST_CASE("split_by keeps equal keys together, and more rows move none") {
  const auto part_sets = [](std::int64_t size, const char* key) {
    const auto keyed = with_fields(reviews(size), {{"user", at::kInt, {}}, text_field("name")},
                                   [](const Example& in, Row& out) {
                                     out.span<std::int32_t>(0)[0] =
                                         static_cast<std::int32_t>(in.index() % 1000);
                                     out.set_text(1, std::to_string(in.index() % 1000));
                                   });
    std::vector<std::set<std::int64_t>> users;
    for (const auto& part : split_by(keyed, key, {0.8, 0.2}, 1)) {
      users.emplace_back();
      for (const std::int64_t id : column_of(part)) users.back().insert(id % 1000);
    }
    return users;
  };
  const auto users = part_sets(3000, "user");
  CHECK(users[0].size() + users[1].size() == 1000);
  CHECK(users == part_sets(1000, "name"));
  CHECK(std::ranges::includes(users[1], part_sets(500, "user")[1]));
  // These follow from XXH3-64 with the seed 1, and must never change.
  CHECK(users[1].size() == 198);
  CHECK(Indices(users[1].begin(), std::next(users[1].begin(), 4)) == Indices{10, 13, 27, 34});
  CHECK_ERROR(argument, "\"score\"", split_by(reviews(5), "score", {0.5, 0.5}));
}

TEST_CASE("a split says so when a part is empty") {
  const CapturedLog log;
  CHECK(split(reviews(1), {0.9, 0.1, 0})[1]->size() == 0);
  check_contains(log.text, "part 1 of a split is empty");
  CHECK(std::ranges::count(log.text, '\n') == 1);
}

TEST_CASE("cached has the same examples, with lengths and ranges") {
  const Folder folder;
  const auto blocked = split(std::make_shared<Blocked>(Indices(30, 20)), {0.5, 0.5})[0];
  const auto source = with_fields(
      zip({blocked, reviews(300)}),
      {{.name = "../odd name", .dtype = at::kBFloat16, .shape = {2, 1, 3}, .channels_last = true},
       {"grid", at::kBool, {2, -1}, Extent::ragged},
       text_list_field("words"),
       {.name = "kind", .dtype = at::kLong, .classes = {"cat", "dog"}}},
      [](const Example& in, Row& out) {
        out.tensor(0).copy_(at::arange(6).view({2, 1, 3}) + in.index());
        out.resize(1, {in.index() % 3, in.index() % 2});
        out.tensor(1).fill_(true);
        out.set_texts(2, std::array{in.text("text")});
        out.span<std::int64_t>(3)[0] = in.index() % 2;
      });
  const auto stored = cached(source, folder / "");
  CHECK(are_equal(*stored, *source));
  CHECK(stored->fields().back().classes.names() == std::vector<std::string>{"cat", "dog"});
  CHECK(stored->fingerprint() == source->fingerprint());
  CHECK(stored->length(17, 0) == 9);
  CHECK(are_equal(*packed(stored, {.length = 4}), *packed(source, {.length = 4})));
  CHECK(folder.size() == 1);
  CHECK(cached(reviews(0), folder / "")->size() == 0);
}

TEST_CASE("cached refuses a dataset that draws random numbers") {
  const Folder folder;
  CHECK_ERROR(argument, "random", cached(numbered(10), folder / ""));
  CHECK_ERROR(argument, "random",
              cached(reviews(5000,
                             [](Row& row) {
                               if (row.index() == 4321) row.random()();
                             }),
                     folder / ""));
  const auto from_libtorch =
      make_dataset(10, {{"x", at::kFloat, {}}}, [](Row& row) { row.tensor(0).uniform_(); });
  CHECK_ERROR(argument, "random", cached(from_libtorch, folder / ""));
}

TEST_CASE("packed reads a long document once, however many rows it has") {
  constexpr std::int64_t length = 20'000;
  std::atomic<int> reads = 0;
  const auto books = make_dataset(3, {{"tokens", at::kLong, {-1}, Extent::padded}}, [&](Row& row) {
    ++reads;
    row.resize(0, length);
    std::ranges::copy(up_to(length), row.span<std::int64_t>(0).begin());
    row.span<std::int64_t>(0)[0] = -row.random().integer(1, 1 << 30);
  });
  const Variable budget("HODCART_MEMORY", GENERATE(1 << 20, 1000));
  const Packing packing = GENERATE(Packing::chop, Packing::whole);
  const Loader loader(packed(with_lengths(books, [=](auto) { return length; }),
                             {.length = 100, .packing = packing}),
                      {.batch_size = 7, .order = Order::shuffled, .workers = 3});
  std::set<std::int64_t> firsts;
  for (int epoch = 0; epoch < 2; ++epoch) {
    const Indices tokens = sorted(gather(loader.epoch(epoch), "tokens"));
    firsts.insert(tokens.begin(), tokens.begin() + 3);
    CHECK(std::reduce(tokens.begin() + 3, tokens.end()) == 3 * length * (length - 1) / 2);
  }
  CHECK(firsts.size() == 6);
  CHECK(reads == 6);
}
