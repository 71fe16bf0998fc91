// Positions and a shard index that release 0.2 stored. Later releases must go on from them.

#include <ATen/ops/cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/files.hpp>
#include <hodcart/tar_shards.hpp>
#include <hodcart/tokens.hpp>

#include "compat/runs_0_2.hpp"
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

Value stored_run(const std::string& name) { return load(stored_folder / "runs_0_2.pt")[name]; }

void check_goes_on(const testing::StoredRun& run, const Value& stored,
                   std::int64_t last_epoch = 1) {
  std::vector<at::Tensor> values;
  for (const Value& tensor : testing::batches_after(run, stored["position"], last_epoch)) {
    values.push_back(tensor.as<at::Tensor>().flatten().to(at::kFloat));
  }
  REQUIRE(std::ssize(values) == stored["batches"].as<std::int64_t>());
  CHECK(at::cat(values).equal(stored["values"].as<at::Tensor>()));
}

}  // namespace

TEST_CASE("positions of 0.2 go on in every order, and a mix in its later epochs too") {
  const testing::Folder folder;
  for (const auto& [name, run] : testing::unchanged_runs(folder, stored_folder / "shard.tar")) {
    INFO(name);
    check_goes_on(run, stored_run(name), name.starts_with("mix") ? 3 : 1);
  }
}

TEST_CASE("a loader that resumed a mix of 0.2 keeps its order without the position") {
  const testing::Folder folder;
  const testing::StoredRun run =
      testing::unchanged_runs(folder, stored_folder / "shard.tar")["mix"];
  const Value position = stored_run("mix")["position"];
  const testing::Indices with_position =
      testing::gather(Loader(run.dataset, run.options).epoch(2, position));
  const Loader loader(run.dataset, run.options);
  CHECK(testing::gather(loader.epoch(2)) != with_position);
  CHECK_FALSE(testing::gather(loader.epoch(1, position)).empty());
  CHECK(testing::gather(loader.epoch(2)) == with_position);
}

TEST_CASE("after a streamed epoch of 0.2, the next has today's order") {
  const testing::Folder folder;
  const Loader loader(testing::table_in_blocks(folder),
                      {.batch_size = 8, .order = Order::streamed, .seed = 7});
  CHECK(testing::gather(loader.epoch(2, stored_run("streamed")["position"])) ==
        testing::gather(loader.epoch(2)));
}

TEST_CASE("the changelog's steps finish an epoch over a file that 0.2 misread") {
  const testing::Folder folder;
  const testing::MisreadFiles files(folder);
  const LoaderOptions shuffled{.order = Order::shuffled, .seed = 7};
  const auto rows_of = [&](const std::filesystem::path& file, const TokenFileOptions& options) {
    return testing::StoredRun{packed(token_files({file}, options), {.length = 3}), shuffled};
  };
  CHECK_ERROR(changed, "dataset",
              check_goes_on(rows_of(files.llm_c, {.separator = 9}), stored_run("llm.c")));
  check_goes_on(rows_of(files.llm_c, {.separator = 9, .separator_begins = false}),
                stored_run("llm.c"));
  check_goes_on(rows_of(files.lit_gpt, {.dtype = at::kUInt16, .header_bytes = 0}),
                stored_run("Lit-GPT"));
  check_goes_on({table_files({files.spilled}, {.header_line = 3}), shuffled},
                stored_run("spilled"));

  const auto without_fingerprint = [](const std::string& name) {
    Value stored = stored_run(name);
    stored["position"].as<Dict>().erase("dataset");
    return stored;
  };
  check_goes_on({subset(table_files({files.nulls}, {.nulls = {{"y", -1}}}), {0, 2, 3, 5}),
                 {.order = Order::streamed, .seed = 7}},
                without_fingerprint("nulls"));
  check_goes_on({subset(table_files({files.quotes}, {.quote = '\0'}), {0, 1, 3, 4, 5}), shuffled},
                without_fingerprint("quotes"));
}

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
