#include "torch_state.hpp"

#include <ATen/Parallel.h>

#include "symbols.hpp"

// ATen/autocast_mode.h would bring in every operator, and double the time to build this library.
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API void set_autocast_dtype(DeviceType device_type, ScalarType dtype);
TORCH_API bool is_autocast_cache_enabled();
TORCH_API void set_autocast_cache_enabled(bool enabled);
TORCH_API void clear_cache();
}  // namespace at::autocast

namespace hodcart::detail {
namespace {

// `at::set_num_threads` would change every thread's.
struct ThreadCounts {
  int (*get_openmp)() = find_loaded<int()>("omp_get_max_threads");
  void (*set_openmp)(int) = find_loaded<void(int)>("omp_set_num_threads");
  int (*exchange_mkl)(int) = find_loaded<int(int)>("MKL_Set_Num_Threads_Local");
};

const ThreadCounts& thread_counts() {
  static const ThreadCounts found;
  return found;
}

int exchange_mkl_threads(int threads) {
  return thread_counts().exchange_mkl == nullptr ? 0 : thread_counts().exchange_mkl(threads);
}

}  // namespace

ProfileScope::ProfileScope(const Profile& profile)
    : outer_(at::get_record_function_tls_()), state_(profile.state) {
  at::set_record_function_tls_(profile.callbacks);
}

ProfileScope::~ProfileScope() { at::set_record_function_tls_(outer_); }

[[gnu::noinline]] void TorchState::find_addresses() {
  autograd_ = &c10::AutogradState::get_tls_state();
  callbacks_ = &at::get_record_function_tls_();
  keys_ = &c10::impl::raw_local_dispatch_key_set;
}

[[gnu::noinline]] std::shared_ptr<const Profile> TorchState::profile() const {
  return std::make_shared<const Profile>(
      Profile{*callbacks_, c10::ThreadLocalDebugInfo::current()});
}

// libtorch and this program each have their own flag for the first call.
void TorchState::prepare_thread() {
  at::get_num_threads();
  at::internal::lazy_init_num_threads();
}

TorchState::Settings TorchState::settings() {
  const ThreadCounts& counts = thread_counts();
  return {counts.get_openmp == nullptr ? 1 : counts.get_openmp(),
          at::autocast::get_autocast_dtype(at::kCPU), at::autocast::get_autocast_dtype(at::kCUDA),
          at::autocast::is_autocast_cache_enabled()};
}

[[gnu::noinline]] void TorchState::change(const Settings& from, const Settings& to) {
  if (from.threads != to.threads && thread_counts().set_openmp != nullptr) {
    thread_counts().set_openmp(to.threads);
    exchange_mkl_threads(to.threads);
  }
  at::autocast::set_autocast_dtype(at::kCPU, to.cpu_autocast);
  at::autocast::set_autocast_dtype(at::kCUDA, to.cuda_autocast);
  at::autocast::set_autocast_cache_enabled(to.caches_casts);
  if (from.caches_casts) at::autocast::clear_cache();
}

MklThreads::MklThreads(int threads) : outer_(exchange_mkl_threads(threads)) {}
MklThreads::~MklThreads() { exchange_mkl_threads(outer_); }

}  // namespace hodcart::detail
