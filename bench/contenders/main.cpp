// Answers each line of JSON on stdin, a request for one trial, with a line of measurements.

#include <ATen/Parallel.h>
#include <malloc.h>

#include <atomic>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "trial.hpp"

namespace {

std::atomic<bool> is_counting = false;
std::atomic<std::int64_t> allocations = 0;

double status_mib(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) / 1024;
  }
  throw std::runtime_error("/proc/self/status has no " + std::string(field));
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (is_counting.load(std::memory_order_relaxed)) ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

void bench::require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(std::string("wrong result: ") + what);
}

double bench::cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }
double bench::resident_mib() { return status_mib("VmRSS:"); }
double bench::anonymous_mib() { return status_mib("RssAnon:"); }

double bench::peak_mib_of(const std::function<void()>& action) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const double before = resident_mib();
  action();
  return std::max(status_mib("VmHWM:") - before, 0.0);
}

std::int64_t bench::allocations_of(const std::function<void()>& action) {
  allocations = 0;
  is_counting = true;
  action();
  is_counting = false;
  return allocations;
}

int main() {
  at::set_num_threads(1);
  bench::Trials trials;
  for (auto more :
       {bench::pool_trials(), bench::composing_trials(), bench::handoff_trials(),
        bench::loader_trials(), bench::dataset_trials(), bench::token_trials(),
        bench::table_trials(), bench::text_trials(), bench::store_trials(), bench::image_trials(),
        bench::audio_trials(), bench::file_trials(), bench::process_trials(),
        bench::weight_trials(), bench::future_trials(), bench::container_trials()}) {
    trials.merge(more);
  }
  for (std::string line; std::getline(std::cin, line);) {
    const bench::Request request{nlohmann::json::parse(line)};
    std::cout << nlohmann::json(trials.at(request.text("trial"))(request)) << '\n' << std::flush;
  }
}
