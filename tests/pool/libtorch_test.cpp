#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/rand.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include <hodcart/pool.hpp>

#include "support/child.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

std::pair<bool, bool> modes() {
  return {c10::GradMode::is_enabled(), c10::InferenceMode::is_enabled()};
}

}  // namespace

TEST_CASE("a job runs under the modes of the call that added it") {
  Pool pool(EACH_POOL_SIZE);
  const auto check_modes = [&] {
    pool.addjob(modes, [ours = modes()](std::pair<bool, bool> theirs) { CHECK(theirs == ours); });
    CHECK(pool.submit(modes).get() == modes());
  };
  {
    const c10::NoGradGuard no_grad;
    check_modes();
  }
  {
    const c10::InferenceMode inference;
    check_modes();
    const at::Tensor x = at::ones({1});
    CHECK(pool.submit([x] { return testing::total(x.add_(1)); }).get() == 2);
  }
  pool.broadcast([] { c10::GradMode::set_enabled(false); });
  check_modes();
  pool.synchronize();
  CHECK(modes() == std::pair(true, false));
}

TEST_CASE("a job that a nested wait runs has its own modes, and leaves the waiter's") {
  Pool pool(1);
  const auto [inner, outer] = pool.submit([&] {
                                    auto nested = pool.submit(modes);
                                    const c10::InferenceMode inference;
                                    const auto seen = nested.get();
                                    return std::pair(seen, modes());
                                  })
                                  .get();
  CHECK(inner == std::pair(true, false));
  CHECK(outer == std::pair(false, true));
}

TEST_CASE("jobs get their own intra-op threads, and the caller keeps its") {
  const int before = at::get_num_threads();
  at::set_num_threads(3);
  const int callers = at::get_num_threads();
  const int workers = EACH_POOL_SIZE;
  CHECK(Pool(workers).submit(at::get_num_threads).get() == 1);
  CHECK(Pool({.workers = workers, .intra_op_threads = 2}).submit(at::get_num_threads).get() == 2);
  CHECK(at::get_num_threads() == callers);
  std::thread([&] { CHECK(at::get_num_threads() == callers); }).join();
  at::set_num_threads(before);
}

TEST_CASE("autocast is not carried into jobs") {
  Pool pool(EACH_POOL_SIZE);
  const auto product_type = [] { return at::ones({2, 2}).mm(at::ones({2, 2})).scalar_type(); };
  at::autocast::set_autocast_enabled(at::kCPU, true);
  CHECK(pool.submit(product_type).get() == at::kFloat);
  CHECK(product_type() == at::kBFloat16);
  at::autocast::set_autocast_enabled(at::kCPU, false);
}

TEST_CASE("whatever a job leaves behind, the next starts from the same state") {
  const at::Tensor weight = at::ones({2, 2}).requires_grad_();
  const auto under_autocast = [weight] {
    at::autocast::set_autocast_enabled(at::kCPU, true);
    return weight.mm(weight).detach();
  };
  const auto spoil = [&] {
    at::autocast::set_autocast_cache_enabled(true);
    under_autocast();
    at::autocast::set_autocast_dtype(at::kCPU, at::kHalf);
    c10::AutogradState::get_tls_state().set_inference_mode(true);
    c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality, true);
    throw std::logic_error("half way");
  };
  Pool pool(GENERATE(0, 1));
  const auto check = [&] {
    CHECK_THROWS_AS(pool.submit(spoil).get(), std::logic_error);
    const at::Tensor product = pool.submit([weight] { return weight.mm(weight); }).get();
    CHECK((product.scalar_type() == at::kFloat && product.requires_grad()));
    for (const double value : {2, 3}) {
      weight.detach().fill_(value);
      const at::Tensor cast = pool.submit(under_autocast).get();
      CHECK(cast.scalar_type() == at::kBFloat16);
      CHECK(testing::total(cast) == 8 * value * value);
    }
    CHECK(weight.mm(weight).scalar_type() == at::kFloat);
  };
  check();
  pool.submit(check).get();
}

TEST_CASE(
    "a worker keeps its intra-op threads through a parallel loop and a job that changes them") {
  const int before = at::get_num_threads();
  at::set_num_threads(4);
  Pool pool(1);
  const auto loop = [] {
    at::parallel_for(0, 100, 1, [](std::int64_t, std::int64_t) {});
    return at::get_num_threads();
  };
  CHECK(pool.submit(loop).get() == 1);
  pool.submit(at::init_num_threads).get();
  CHECK(pool.submit(loop).get() == 1);
  at::set_num_threads(before);
}

TEST_CASE("libtorch's profiler sees the jobs that were added while it ran") {
  namespace profiler = torch::autograd::profiler;
  const auto work = [] { at::ones({2}).cumsum(0); };
  Pool pool(2);
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO);
  profiler::prepareProfiler(config, {profiler::ActivityType::CPU});
  profiler::enableProfiler(config, {profiler::ActivityType::CPU});
  pool.addjob(work);
  pool.submit(work).then([&] { pool.submit(work).get(); });
  pool.synchronize();
  const auto result = profiler::disableProfiler();
  CHECK(std::ranges::count(result->events(), "aten::cumsum", &profiler::KinetoEvent::name) == 3);
  CHECK(pool.broadcast([] { return at::hasThreadLocalCallbacks(); }) == std::vector{false, false});
}

TEST_CASE("each worker has a repeatable generator, and seeding in init leaves the caller's alone") {
  const auto draws = [](const PoolOptions& options) {
    return Pool(options).broadcast([] { return at::rand({1}, this_generator()).item<float>(); });
  };
  const std::vector<float> first = draws({.workers = 2, .seed = 5});
  CHECK(first == draws({.workers = 2, .seed = 5}));
  CHECK(first[0] != first[1]);
  CHECK(first != draws({.workers = 2, .seed = 6}));
  const std::vector<float> alike =
      draws({.workers = 2, .init = [] { this_generator().set_current_seed(3); }});
  CHECK(alike[0] == alike[1]);
  CHECK_ERROR(argument, "only a job", this_generator());

  at::manual_seed(1);
  const at::Tensor expected = at::rand({4});
  at::manual_seed(1);
  CHECK(at::rand({2}).equal(expected.slice(0, 0, 2)));
  const int seed = GENERATE(1, 2);
  const std::string said =
      testing::stderr_of([&] { Pool({.workers = 2, .init = [&] { at::manual_seed(seed); }}); });
  CHECK(at::rand({2}).equal(expected.slice(0, 2)));
  testing::check_contains(said, "this_generator");
}
