#include "cpus.hpp"

#include <hodcart/detail/machine.hpp>
#include <hodcart/pool.hpp>
#include <thread>

#include "symbols.hpp"

namespace hodcart {
namespace detail {

ProcessCpus::ProcessCpus() {
  static const auto binds = find_loaded<int()>("omp_get_proc_bind");
  static const auto places = find_loaded<int()>("omp_get_num_places");
  static const auto size_of = find_loaded<int(int)>("omp_get_place_num_procs");
  static const auto cpus_of = find_loaded<void(int, int*)>("omp_get_place_proc_ids");
  // Asking would start OpenMP, which nothing else may need.
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  const bool may_bind = std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"}, is_set);
  if (may_bind && cpus_of != nullptr && binds() != 0) {
    std::array<int, sizeof(masks_) * CHAR_BIT> cpus{};
    for (int place = 0; place < places(); ++place) {
      if (std::cmp_greater(size_of(place), cpus.size())) continue;
      cpus_of(place, cpus.data());
      for (int i = 0; i < size_of(place); ++i) CPU_SET_S(cpus[i], sizeof(masks_), masks_.data());
      is_from_openmp_ = true;
    }
  }
  if (!is_from_openmp_) sched_getaffinity(0, sizeof(masks_), masks_.data());
}

int ProcessCpus::count() const {
  const int found = CPU_COUNT_S(sizeof(masks_), masks_.data());
  return found > 0 ? found : std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

// GNU's OpenMP binds a thread, and the helpers that it keeps, only at its first parallel region.
// So that region is run now, and each thread in it frees itself.
void ProcessCpus::release_this_thread(int team_size) const {
  if (!is_from_openmp_) return;
  const auto release = [](void* cpus) {
    const auto& masks = static_cast<const ProcessCpus*>(cpus)->masks_;
    sched_setaffinity(0, sizeof(masks), masks.data());
  };
  static const auto run_team =
      find_loaded<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  auto* const self = const_cast<ProcessCpus*>(this);
  if (run_team != nullptr) run_team(release, self, team_size, /*flags=*/0);
  release(self);
}

}  // namespace detail

int available_cpus() {
  return std::min(detail::ProcessCpus().count(), detail::control_group_limits().cpus);
}

int default_workers() { return detail::share_of_cpus(available_cpus()); }

}  // namespace hodcart
