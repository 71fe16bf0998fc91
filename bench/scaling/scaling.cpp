// scaling FOLDER [--rehearse]: how the pool and each loader scale from 1 to 16 workers, and how
// much of a copy to the GPU the loader hides. It makes its inputs in FOLDER. A rehearsal runs
// everything on tiny inputs, and its figures mean nothing.

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>
#include <fmt/format.h>

#include <hodcart/detail/accelerator.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>
#include <iostream>

#include "inputs.hpp"

namespace {

using hodcart::Order;
using Data = std::shared_ptr<hodcart::Dataset>;
/// Does its work once on so many workers, and returns how many things it did.
using Work = std::function<std::int64_t(int workers)>;

constexpr std::array worker_counts{1, 2, 4, 8, 16};

/// The cases take turns, so that a slow spell of the machine falls on all alike.
std::vector<double> medians_of(std::size_t cases, int rounds,
                               const std::function<double(std::size_t)>& measure) {
  std::vector<std::vector<double>> samples(cases);
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < cases; ++i) samples[i].push_back(measure(i));
  }
  std::vector<double> medians;
  for (std::vector<double>& own : samples) {
    std::ranges::sort(own);
    medians.push_back(own[own.size() / 2]);
  }
  return medians;
}

double seconds_of(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void print_scaling(std::string_view name, int rounds, const Work& work) {
  const std::vector<double> rates = medians_of(worker_counts.size(), rounds, [&](std::size_t i) {
    std::int64_t done = 0;
    const double seconds = seconds_of([&] { done = work(worker_counts.at(i)); });
    return static_cast<double>(done) / seconds;
  });
  std::cout << fmt::format("{:<34}{:>12.0f}", name, rates[0]);
  for (const double rate : std::span(rates).subspan(1))
    std::cout << fmt::format("{:>8.2f}", rate / rates[0]);
  std::cout << '\n' << std::flush;
}

void compute(std::int64_t steps) {
  volatile std::uint64_t state = 1;
  for (std::int64_t step = 0; step < steps; ++step) state = state * 3 + 1;
}

Work jobs_of(std::int64_t steps, std::int64_t jobs) {
  return [=](int workers) {
    hodcart::Pool pool(workers);
    const at::Tensor tensor = at::ones({4});
    const auto work = [steps](const at::Tensor& /*carried*/) { compute(steps); };
    std::int64_t done = 0;
    for (std::int64_t i = 0; i < jobs; ++i)
      pool.addjob(hodcart::job(work, tensor), [&] { ++done; });
    pool.synchronize();
    return done;
  };
}

/// From opening the data to the end of an epoch.
Work epoch_of(std::function<Data()> open, std::int64_t batch_size, Order order = Order::shuffled) {
  return [=, open = std::move(open)](int workers) {
    const hodcart::Loader loader(open(),
                                 {.batch_size = batch_size, .order = order, .workers = workers});
    std::int64_t rows = 0;
    for (const hodcart::Batch& batch : loader.epoch(0)) rows += batch.size();
    return rows;
  };
}

void measure_scaling(const scaling::Path& folder, std::int64_t scale, int rounds) {
  const auto pictures = scaling::write_pictures(folder / "pictures", 16 * scale);
  const auto shard = scaling::write_shard(folder / "pictures.tar", pictures);
  const auto tokens = scaling::write_tokens(folder / "tokens.bin", 1'000'000 * scale);
  const auto table = scaling::write_table(folder / "table.csv", 10'000 * scale);
  const at::Tensor rows = at::rand({20'000 * scale, 40});
  const hodcart::ImageOptions crops{.crop = hodcart::Crop::random_resized, .flip = true};
  const auto packed_tokens = [&] {
    return hodcart::packed(hodcart::token_files({tokens}, {.dtype = at::kUInt16, .separator = 0}));
  };

  std::cout << fmt::format(
      "{} CPUs. The rate a second on 1 worker, and the gain on 2, 4, 8 and 16:\n",
      hodcart::available_cpus());
  print_scaling("jobs of 500 steps", rounds, jobs_of(500, 2000 * scale));
  print_scaling("jobs of 50,000 steps", rounds, jobs_of(50'000, 50 * scale));
  print_scaling("parallel_for, 500 steps each", rounds, [&](int workers) {
    const std::int64_t size = 4000 * scale;
    hodcart::Pool(workers).parallel_for(
        0, size, [](auto first, auto last) { compute(500 * (last - first)); });
    return size;
  });
  print_scaling("rows of a tensor", rounds,
                epoch_of([&] { return hodcart::tensor_dataset({{"x", rows}}); }, 4096));
  print_scaling("packed rows of tokens", rounds, epoch_of(packed_tokens, 32));
  print_scaling("rows of a CSV file, streamed", rounds,
                epoch_of([&] { return hodcart::table_files({table}); }, 4096, Order::streamed));
  print_scaling(
      "pictures in a folder", rounds,
      epoch_of([&] { return std::make_shared<hodcart::ImageFolder>(pictures, crops); }, 64));
  print_scaling(
      "pictures in a tar shard, streamed", rounds,
      epoch_of([&] { return std::make_shared<hodcart::ImageShards>(std::vector{shard}, crops); },
               64, Order::streamed));
}

// With a perfect overlap, training takes as long as the slower of its two parts.
void measure_overlap(c10::Device device, std::int64_t scale, int rounds) {
  const Data data = hodcart::make_dataset(4 * scale, {{"x", at::kFloat, {scale << 13}}},
                                          [](hodcart::Row& row) { row.span<float>(0)[0] = 1; });
  const hodcart::Loader ahead(data, {.batch_size = 8, .device = device});
  const hodcart::Loader plain(data, {.batch_size = 8});
  const at::Tensor square = at::ones({32 * scale, 32 * scale}, device);
  const auto step = [&] { (void)square.mm(square); };
  const std::array<std::pair<const char*, std::function<void()>>, 4> cases{{
      {"the steps alone",
       [&] {
         for (std::int64_t i = 0; i < ahead.size(); ++i) step();
       }},
      {"loading alone",
       [&] {
         for (const hodcart::Batch& batch : ahead.epoch(0)) (void)batch;
       }},
      {"both, with .device",
       [&] {
         for ([[maybe_unused]] const hodcart::Batch& batch : ahead.epoch(0)) step();
       }},
      {"both, with .to(device)",
       [&] {
         for (const hodcart::Batch& batch : plain.epoch(0)) {
           (void)batch[0].to(device);
           step();
         }
       }},
  }};
  const std::vector<double> seconds = medians_of(cases.size(), rounds, [&](std::size_t i) {
    return seconds_of([&] {
      cases.at(i).second();
      if (!device.is_cpu()) at::accelerator::synchronizeDevice(device.index());
    });
  });
  std::cout << "\nAn epoch on " << device << ", in ms:\n";
  for (std::size_t i = 0; i < cases.size(); ++i) {
    std::cout << fmt::format("{:<34}{:>12.1f}\n", cases.at(i).first, 1e3 * seconds[i]);
  }
  const double hidden = (seconds[0] + seconds[1] - seconds[2]) / std::min(seconds[0], seconds[1]);
  std::cout << fmt::format("{:.0f}% of the shorter part is hidden\n", 100 * hidden);
}

}  // namespace

int main(int argc, char** argv) try {
  const bool rehearses = argc == 3 && std::string_view(argv[2]) == "--rehearse";
  if (argc != 2 && !rehearses) throw std::runtime_error("usage: scaling FOLDER [--rehearse]");
  const std::int64_t scale = rehearses ? 1 : 128;
  const int rounds = rehearses ? 1 : 5;
  measure_scaling(argv[1], scale, rounds);
  if (const std::optional<c10::DeviceType> type = hodcart::detail::present_accelerator()) {
    measure_overlap({*type, 0}, scale, rounds);
  } else if (rehearses) {
    measure_overlap(at::kCPU, scale, rounds);
  } else {
    throw std::runtime_error("there is no accelerator, so the overlap of copies was not measured");
  }
} catch (const std::exception& error) {
  std::cerr << "scaling: " << error.what() << '\n';
  return 1;
}
