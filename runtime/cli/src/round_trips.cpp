#include "round_trips.hpp"

#include <hodcart/detail/descriptor.hpp>

namespace hodcart::cli {

Pinning::Pinning() {
  if (sched_getaffinity(0, sizeof(before_), &before_) != 0)
    detail::fail_with_errno("cannot list the CPUs");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &before_)) cpus_.push_back(cpu);
  }
  pin_to(0);
}

Pinning::~Pinning() { sched_setaffinity(0, sizeof(before_), &before_); }

void Pinning::pin_to(std::size_t number) const {
  cpu_set_t one{};
  CPU_SET(cpus_[number % cpus_.size()], &one);
  if (sched_setaffinity(0, sizeof(one), &one) != 0) detail::fail_with_errno("cannot pin a thread");
}

void Pinning::pin_workers(Pool& pool) const {
  pool.broadcast(share([this] { pin_to(1 + this_worker()); }));
}

std::vector<double> time_trips(double seconds, const std::function<void()>& trip) {
  const auto time_for = [&](double microseconds) {
    std::vector<double> times;
    double spent = 0;
    while (spent < microseconds) {
      const auto start = std::chrono::steady_clock::now();
      trip();
      times.push_back(
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
              .count());
      spent += times.back();
    }
    return times;
  };
  constexpr double longest_to_repeat = 100'000;
  std::vector<double> times = time_for(1e6 * seconds / 4);
  if (times.front() < longest_to_repeat) times = time_for(1e6 * seconds);
  std::ranges::sort(times);
  return times;
}

}  // namespace hodcart::cli
