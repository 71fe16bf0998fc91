#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>

#include <cstdio>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {

/// Undoes any seeding of libtorch's global generator. In Lua each thread had its own, so ported
/// code seeds it in `init`, which here would reseed the caller.
class CallersGenerator {
 public:
  CallersGenerator() = default;
  CallersGenerator(const CallersGenerator&) = delete;
  CallersGenerator& operator=(const CallersGenerator&) = delete;
  ~CallersGenerator() {
    try {
      const at::Tensor after = state_of(global_);
      if (after.equal(before_)) return;
      const bool is_freshly_seeded = after.equal(state_of(at::detail::createCPUGenerator(seed_)));
      const std::lock_guard lock(global_.mutex());
      if (global_.current_seed() == seed_ && !is_freshly_seeded) return;
      global_.set_state(before_);
      log_line(
          "init seeded libtorch's global generator, which is the caller's too, so that was "
          "undone; seed hodcart::this_generator(), and draw from it");
    } catch (const std::exception& error) {
      log_line("cannot check the generator after init: ", error.what());
    }
  }

 private:
  static at::Tensor state_of(at::Generator generator) {
    const std::lock_guard lock(generator.mutex());
    return generator.get_state();
  }

  at::Generator global_ = at::detail::getDefaultCPUGenerator();
  at::Tensor before_ = state_of(global_);
  std::uint64_t seed_ = global_.current_seed();
};

}  // namespace hodcart::detail
