#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>

#include <hodcart/detail/machine.hpp>
#include <set>

#include "commands.hpp"
#include "leaves.hpp"
#include "reading.hpp"
#include "round_trips.hpp"

namespace hodcart::cli {
namespace {

enum Way : std::uint8_t { by_pointer, by_copy, as_bytes, way_count };

struct Case {
  [[nodiscard]] double median(Way way) const { return medians.at(way)[medians.at(way).size() / 2]; }

  std::string name;
  double bytes;
  Value value;
  bool is_one_tensor;
  std::array<std::vector<double>, way_count>
      medians{};  // Of each round, in order of size at the end.
};

Case case_of_size(std::uint64_t bytes) {
  // The value, its bytes and what is read from those are all in memory at once.
  const std::int64_t most = detail::share_of_memory() / 4;
  if (bytes == 0 || std::cmp_greater(bytes, most)) {
    detail::fail("a size is from 1 byte to a quarter of the memory, ",
                 size_text(static_cast<double>(most)));
  }
  const auto size = static_cast<double>(bytes);
  return {"a tensor of " + size_text(size), size,
          at::ones({static_cast<std::int64_t>(bytes)}, at::kByte), true};
}

Case case_of_file(const std::string& path) {
  const Value value = read_file(path, detail::Reading::whole).value;
  const double bytes = dense_bytes(leaves_of(value));
  return {fmt::format("{} ({})", detail::printable(path), size_text(bytes)), bytes, value, false};
}

void make_trip(Pool& pool, Way way, const Value& value) {
  const auto take = [](const Value& /*arrived*/) {};
  if (way == by_pointer) pool.addjob(job(take, value));
  if (way == by_copy) pool.addjob(job(take, copy(value)));
  if (way == as_bytes) pool.addjob([take, bytes = serialize(value)] { take(deserialize(bytes)); });
  pool.dojob();
}

// Every case has a short turn in each round, so that a slow spell of the machine falls on all
// alike.
void measure(std::span<Case> cases, int rounds, Pool& pool) {
  constexpr double seconds_each = 0.004;
  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  for (int round = 0; round < rounds; ++round) {
    if (shows_progress) std::cerr << "round " << round + 1 << " of " << rounds << '\r';
    for (Case& each : cases) {
      for (const Way way : {by_pointer, by_copy, as_bytes}) {
        const std::vector<double> times =
            time_trips(seconds_each, [&] { make_trip(pool, way, each.value); });
        each.medians.at(way).push_back(times[times.size() / 2]);
      }
    }
  }
  if (shows_progress) std::cerr << "\033[K";
  for (Case& each : cases) std::ranges::for_each(each.medians, std::ranges::sort);
}

std::string time_text(double microseconds) {
  return fmt::format("{:.{}f}", microseconds, microseconds < 10 ? 2 : microseconds < 100 ? 1 : 0);
}

// The count of samples below the true median is binomial, whatever their own distribution.
std::string with_interval(std::span<const double> sorted) {
  const auto count = static_cast<double>(sorted.size());
  const auto outside =
      static_cast<std::size_t>(std::max((count - 1.96 * std::sqrt(count) - 1) / 2, 0.0));
  return fmt::format("{} ({}-{})", time_text(sorted[sorted.size() / 2]), time_text(sorted[outside]),
                     time_text(sorted[sorted.size() - 1 - outside]));
}

void print_table(std::span<const Case> cases) {
  std::size_t width = 0;
  for (const Case& each : cases) width = std::max(width, each.name.size());
  const auto line = [&](const auto&... cells) {
    std::cout << fmt::format("{1:<{0}}  {2:>22}  {3:>26}  {4:>26}  {5:>14}\n", width, cells...);
  };
  line("", "by pointer", "by copy", "serialized", "copy / pointer");
  for (const Case& each : cases) {
    line(each.name, with_interval(each.medians[by_pointer]), with_interval(each.medians[by_copy]),
         with_interval(each.medians[as_bytes]),
         fmt::format("{:.1f}", each.median(by_copy) / each.median(by_pointer)));
  }
}

// The first case is tiny, so its copy is all fixed cost.
void print_answer(std::span<const Case> cases) {
  const double least = cases.front().median(by_copy);
  std::cout << fmt::format("\nHowever small, a copy takes {} us, and a pointer {} us.\n",
                           time_text(least), time_text(cases.front().median(by_pointer)));
  const auto sizes = cases.first(std::ranges::count(cases, true, &Case::is_one_tensor));
  // From the top, since noise may make one small size look dear.
  auto cheap = sizes.end() - 1;
  while (cheap->median(by_copy) >= 2 * least && cheap != sizes.begin()) --cheap;
  if (cheap + 1 == sizes.end()) {
    std::cout << "Copying starts to cost above " << size_text(cheap->bytes) << ".\n";
    return;
  }
  const Case& dear = *(cheap + 1);
  const double share =
      (2 * least - cheap->median(by_copy)) / (dear.median(by_copy) - cheap->median(by_copy));
  std::cout << fmt::format(
      "Copying starts to cost at about {}, where the bytes double that. At {} it moves {}/s.\n",
      size_text(std::lerp(cheap->bytes, dear.bytes, share)), size_text(sizes.back().bytes),
      size_text(1e6 * sizes.back().bytes / sizes.back().median(by_copy)));
}

}  // namespace

void bench_handoff(const HandoffBenchOptions& options) {
  constexpr std::uint64_t tiny = 64;
  std::set<std::uint64_t> sizes(options.sizes.begin(), options.sizes.end());
  if (sizes.empty()) {
    for (std::uint64_t size = 4 << 10; size <= 16 << 20; size *= 4) sizes.insert(size);
  }
  sizes.insert(tiny);
  std::vector<Case> cases;
  cases.reserve(sizes.size() + options.files.size());
  for (const std::uint64_t size : sizes) cases.push_back(case_of_size(size));
  at::set_num_threads(1);  // Its helpers would share the pinned thread's CPU.
  for (const std::string& path : options.files) cases.push_back(case_of_file(path));

  Pool pool(1);
  const Pinning pinning;
  pinning.pin_workers(pool);
  measure(cases, options.rounds, pool);
  std::cout << fmt::format(
      "Microseconds to hand a value to a worker on {} CPU and hear back: the median of {} rounds, "
      "and\n"
      "its 95% interval. One thread copies.\n\n",
      pinning.cpus() > 1 ? "another" : "the same", options.rounds);
  print_table(cases);
  print_answer(cases);
}

}  // namespace hodcart::cli
