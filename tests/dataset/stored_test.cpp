// When a stored pass is reused, and when it must not be.

#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <hodcart/files.hpp>

#include "dataset/reviews.hpp"
#include "support/child.hpp"
#include "support/environment.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

namespace fs = std::filesystem;

constexpr std::int64_t stored_size = 4000;
/// A start that reuses a pass computes only a sample of it.
constexpr std::int64_t most_in_sample = stored_size / 20;

/// Each byte of a file is an example.
class FileBytes final : public Dataset {
 public:
  explicit FileBytes(const fs::path& path) : file_(path) {}
  std::int64_t size() const override { return file_.size(); }
  std::vector<Field> fields() const override { return {{"byte", at::kByte, {}}}; }
  std::vector<File> files() const override { return {file_}; }
  void fill(Row& row) const override { row.span<std::uint8_t>(0)[0] = file_.map()[row.index()]; }

 private:
  File file_;
};

std::vector<fs::path> files_below(const fs::path& folder, std::string_view name) {
  std::vector<fs::path> found;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    if (path.filename().native().find(name) != std::string::npos) found.push_back(path);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace

TEST_CASE("a pass is reused until its data, its options or its function change") {
  const Folder folder;
  std::string bytes(200'000, 'a');
  std::atomic<std::int64_t> calls = 0;
  const auto sum = [&](int factor, const PassOptions& options = {}) {
    calls = 0;
    const auto scaled = with_fields(std::make_shared<FileBytes>(folder / "data"),
                                    {{"x", at::kLong, {}}}, [&](const Example& in, Row& out) {
                                      ++calls;
                                      out.span<std::int64_t>(0)[0] =
                                          factor * (in.integer("byte") - 'a' + 1);
                                    });
    return column(cached(scaled, folder / "cache", options), "x").sum().item<std::int64_t>();
  };
  const auto was_computed = [&] { return calls >= 200'000; };
  static_cast<void>(folder.write("data", bytes));
  CHECK(sum(1) == 200'000);
  CHECK(was_computed());
  CHECK(sum(1) == 200'000);
  CHECK(calls <= 256);
  CHECK(sum(2) == 400'000);

  // Neither the fingerprint's samples nor the pass's see this byte.
  const fs::path notes = files_below(folder / "cache", "part-00003").front() / "notes.txt";
  std::ofstream(notes) << "mine";
  bytes[33'000] = 'b';
  const auto written = fs::last_write_time(folder / "data");
  fs::last_write_time(folder.write("data", bytes), written + 1s);
  CHECK(sum(1) == 200'001);
  CHECK(files_below(folder / "cache", "@index.npy").size() == 16);
  CHECK(bytes_of(notes) == "mine");

  for (const PassOptions& other :
       {PassOptions{.on_error = OnError::skip}, {.version = "1"}, {.version = "2"}}) {
    CHECK(sum(1, other) == 200'001);
    CHECK(was_computed());
    CHECK(sum(1, other) == 200'001);
    CHECK_FALSE(was_computed());
  }
}

TEST_CASE("a pass sees a change in any tensor, also behind a function of the user's") {
  const Folder folder;
  const at::Tensor numbers = at::zeros({100'000}, at::kLong);
  const auto table = tensor_dataset({{"x", numbers}});
  const auto hidden = make_dataset(table->size(), table->fields(),
                                   [&](Row& row) { row.fill_from(*table, row.index()); });
  const std::shared_ptr<Dataset> source = GENERATE(false, true) ? table : hidden;
  CHECK(total(column(source, "x", {.cache = folder / ""})) == 0);
  numbers[54'321] = 1;
  CHECK(total(column(source, "x", {.cache = folder / ""})) == 1);
}

TEST_CASE("two filters in one folder keep their own results") {
  const Folder folder;
  std::atomic<std::int64_t> calls = 0;
  const auto source = reviews(stored_size, [&](Row&) { ++calls; });
  for (int start = 0; start < 2; ++start) {
    calls = 0;
    const PassOptions options{.cache = folder / ""};
    CHECK(filter(
              source, [](const Example& in) { return in.index() != 77; }, options)
              ->size() == stored_size - 1);
    CHECK(filter(source, [](const Example&) { return true; }, options)->size() == stored_size);
  }
  CHECK(calls <= 2 * most_in_sample);
}

TEST_CASE("the disk cache keeps a user's pass only with a version, within its limit") {
  const Folder folder;
  const Variable cache("HODCART_CACHE", folder / "cache");
  std::atomic<std::int64_t> calls = 0;
  const auto source = reviews(stored_size, [&](Row&) { ++calls; });
  const auto entries = [&] { return files_below(folder / "cache", "hodcart-").size(); };
  CHECK(column_of(cached(source)) == up_to(stored_size));
  CHECK(entries() == 0);
  CHECK(fs::status(folder / "cache").permissions() == fs::perms::owner_all);

  const Variable limit("HODCART_CACHE_BYTES", 500'000);  // A result has about 330,000.
  auto in_use = cached(source, {.version = "1"});
  calls = 0;
  CHECK(cached(source, {.version = "1"})->size() == stored_size);
  CHECK(calls <= most_in_sample);
  const auto other = select_fields(source, {"tokens", "text", "id"});
  CHECK_ERROR(system, "`.cache`", cached(other, {.version = "1"}));
  CHECK(column_of(in_use) == up_to(stored_size));
  in_use = nullptr;
  CHECK(column_of(cached(other, {.version = "1"})) == up_to(stored_size));
  CHECK(entries() == 1);
}

TEST_CASE("a part that has lost bytes or files is computed again") {
  const Folder folder;
  CHECK(cached(reviews(stored_size), folder / "")->size() == stored_size);
  const std::vector<fs::path> texts = files_below(folder / "", "text.npy");
  CHECK(load(texts[0]).as<at::Tensor>().numel() > 0);
  fs::resize_file(texts[2], fs::file_size(texts[2]) - 1);
  fs::remove(texts[5]);
  fs::remove_all(texts[7].parent_path());
  CHECK(are_equal(*cached(reviews(stored_size), folder / ""), *reviews(stored_size)));
}

TEST_CASE("a failed pass leaves only whole parts, and the next start goes on from them") {
  const Folder folder;
  bool fails = true;
  std::atomic<std::int64_t> calls = 0;
  const auto source = reviews(stored_size, [&](Row& row) {
    ++calls;
    if (fails && row.index() == 3001) throw std::runtime_error("torn");
  });
  CHECK_ERROR(damaged, "example 3001", cached(source, folder / ""));
  CHECK(files_below(folder / "", "unfinished").empty());
  fails = false;
  calls = 0;
  const auto stored = cached(source, folder / "");
  CHECK(calls < stored_size / 2);
  CHECK(are_equal(*stored, *source));
}

#ifndef HODCART_THREAD_SANITIZER  // It cannot follow a fork that starts threads.

namespace {

pid_t start_process(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(60);
  try {
    _exit(work() ? 0 : 1);
  } catch (...) {
    _exit(2);
  }
}

int status_at_end(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// Counts that the children of a fork share.
struct SharedCounts {
  using Counts = std::array<std::atomic<std::int64_t>, 2>;
  SharedCounts() = default;
  SharedCounts(const SharedCounts&) = delete;
  SharedCounts& operator=(const SharedCounts&) = delete;
  ~SharedCounts() { munmap(&of, sizeof(Counts)); }

  Counts& of = *new (mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Counts{};
};

}  // namespace

TEST_CASE("a disk that is full is an error, and leaves nothing that is trusted") {
  const Folder folder;
  CHECK(holds_in_child([&] {
    const rlimit small{4000, 4000};
    setrlimit(RLIMIT_FSIZE, &small);
    try {
      static_cast<void>(cached(reviews(stored_size), folder / ""));
    } catch (const Error& error) {
      return error.kind() == ErrorKind::system;
    }
    return false;
  }));
  CHECK(files_below(folder / "", ".npy").empty());
  CHECK(are_equal(*cached(reviews(stored_size), folder / ""), *reviews(stored_size)));
}

TEST_CASE("two ranks share one pass") {
  const Folder folder;
  const SharedCounts calls;
  const auto start_rank = [&](int rank) {
    return start_process([&, rank] {
      // Neither gets far before the other has begun its own part.
      const auto source = reviews(stored_size, [&](Row&) {
        if (++calls.of[rank] == 2 * most_in_sample)
          eventually([&] { return calls.of[1 - rank] >= 2 * most_in_sample; });
      });
      return are_equal(*cached(source, folder / "", {.workers = 1}), *reviews(stored_size));
    });
  };
  const std::array ranks{start_rank(0), start_rank(1)};
  CHECK(status_at_end(ranks[0]) == 0);
  CHECK(status_at_end(ranks[1]) == 0);
  CHECK(calls.of[0] + calls.of[1] <= stored_size + 4 * most_in_sample);
  CHECK(folder.size() == 1);
}

TEST_CASE("ranks that are killed at seeded moments end with the result of an unbroken pass") {
  const Folder folder;
  Random random(GENERATE(1, 2, 3));
  const SharedCounts calls;
  const auto source = reviews(stored_size, [&](Row&) { ++calls.of[0]; });
  const auto pass = [&] {
    return cached(source, folder / "", {.workers = 2})->size() == stored_size;
  };
  for (int launch = 0; launch < 6; ++launch) {
    const std::int64_t until = calls.of[0] + random.integer(1, stored_size / 2);
    const std::array ranks{start_process(pass), start_process(pass)};
    const auto deadline = std::chrono::steady_clock::now() + 300ms;
    while (calls.of[0] < until && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    for (const pid_t rank : ranks) {
      std::this_thread::sleep_for(random.integer(0, 3000) * 1us);
      kill(rank, SIGKILL);
    }
    for (const pid_t rank : ranks) {
      const int status = status_at_end(rank);
      CHECK((status == 0 || status == SIGKILL));
    }
  }
  CHECK(are_equal(*cached(source, folder / ""), *reviews(stored_size)));
  CHECK(files_below(folder / "", "unfinished").empty());
}

#endif
