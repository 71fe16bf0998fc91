// Under OpenMP's variables that bind threads, a pool still gets the CPUs of the parent process.

#include <ATen/ops/conv2d.h>
#include <ATen/ops/ones.h>
#include <sched.h>
#include <unistd.h>

#include <hodcart/pool.hpp>

namespace {

int cpus_of(pid_t thread) {
  cpu_set_t mask;
  return sched_getaffinity(thread, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : -1;
}

int after_a_product() {
  at::ones({400, 400}).mm(at::ones({400, 400})).exp();
  at::conv2d(at::ones({8, 8, 64, 64}), at::ones({8, 8, 3, 3}));
  return cpus_of(0);
}

}  // namespace

int main() {
  const int available = hodcart::available_cpus();
  const int all = cpus_of(getppid());
  if (after_a_product() == all) return 4;  // There is one CPU, or one place.
  const bool are_free = hodcart::Pool(2).broadcast(after_a_product) == std::vector{all, all};
  hodcart::Pool teams({.workers = 2, .intra_op_threads = 2});
  if (teams.broadcast(after_a_product) != std::vector{all, all}) return 1;
  return are_free && hodcart::available_cpus() == available ? 0 : 1;
}
