#include <hodcart/detail/mixing.hpp>

namespace hodcart::detail {
namespace {

constinit thread_local const Mixing* current_mixing = nullptr;

}  // namespace

MixChoices MixChoices::unrecorded() { return {.seed = 0, .lanes = 16, .is_recorded = false}; }

Mixing::Scope::Scope(const Mixing* mixing) noexcept : outer_(current_mixing) {
  current_mixing = mixing;
}

Mixing::Scope::~Scope() { current_mixing = outer_; }

const Mixing* Mixing::current() noexcept { return current_mixing; }

const MixOrder& Mixing::order_of(std::uint64_t mix,
                                 c10::function_ref<std::shared_ptr<const MixOrder>()> make) const {
  struct Lookup {
    std::uint64_t mixing = 0;
    std::uint64_t mix = 0;
    const MixOrder* order = nullptr;
  };
  // Every row asks, so the last answer is kept where it needs no lock. Ids are never used again.
  static constinit thread_local Lookup last;
  if (last.mixing == id_.value && last.mix == mix) return *last.order;

  std::unique_lock lock(mutex_);
  if (!orders_.contains(mix)) {
    lock.unlock();
    const std::shared_ptr<const MixOrder> made = make();
    lock.lock();
    orders_.try_emplace(mix, made);
    last = {id_.value, mix, orders_.at(mix).get()};
    lock.unlock();  // If another thread came first, `made` is destroyed outside the lock.
    return *last.order;
  }
  last = {id_.value, mix, orders_.at(mix).get()};
  return *last.order;
}

}  // namespace hodcart::detail
