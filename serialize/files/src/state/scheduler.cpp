#include <torch/optim/schedulers/reduce_on_plateau_scheduler.h>
#include <torch/optim/schedulers/step_lr.h>

#include <hodcart/params.hpp>

#include "about.hpp"
#include "state/fields.hpp"

namespace hodcart {
namespace detail {

using torch::optim::LRScheduler;
using torch::optim::StepLR;
using Plateau = torch::optim::ReduceLROnPlateauScheduler;

// libtorch's schedulers keep their state private, and cannot save it. An explicit instantiation may
// name private members, and this one hands them on through friend functions.
template <auto Count, auto StepSize, auto Gamma, auto Mode, auto Best, auto BadEpochs, auto Cooling,
          auto Epoch>
struct SchedulerMembers {
  friend unsigned& calls_of(LRScheduler& scheduler) { return scheduler.*Count; }
  friend Dict settings_of(const StepLR& steps) {
    return {{"step_size", steps.*StepSize}, {"gamma", steps.*Gamma}};
  }
  friend Dict settings_of(const Plateau& plateau) {
    return {{"mode", plateau.*Mode == Plateau::min ? "min" : "max"}};
  }
  friend std::tuple<float&, int&, int&, int&> progress_of(Plateau& plateau) {
    return {plateau.*Best, plateau.*BadEpochs, plateau.*Cooling, plateau.*Epoch};
  }
};
unsigned& calls_of(LRScheduler& scheduler);
Dict settings_of(const StepLR& steps);
Dict settings_of(const Plateau& plateau);
std::tuple<float&, int&, int&, int&> progress_of(Plateau& plateau);
template struct SchedulerMembers<&LRScheduler::step_count_, &StepLR::step_size_, &StepLR::gamma_,
                                 &Plateau::mode, &Plateau::best, &Plateau::num_bad_epochs,
                                 &Plateau::cooldown_counter, &Plateau::last_epoch>;

namespace {

// Python would replace its scheduler's settings with the saved ones. libtorch's cannot change.
void refuse_other_settings(const Fields& saved, const Dict& settings) {
  for (const auto& [key, own] : settings) {
    const Value theirs = plain(saved.all().get(key).value_or(own));
    if (!Dict{{own, {}}}.contains(theirs)) {
      fail(describe(key), " is ", describe(theirs), ", but the scheduler has ", describe(own));
    }
  }
}

Dict known_settings(const LRScheduler& scheduler) {
  const auto* steps = dynamic_cast<const StepLR*>(&scheduler);
  return steps == nullptr ? Dict() : settings_of(*steps);
}

}  // namespace
}  // namespace detail

// Python's constructor makes the first call to `step`, and libtorch's does not. Counted in calls,
// the two decay at the same ones.
Dict state_dict(const torch::optim::LRScheduler& scheduler) {
  const std::int64_t calls = detail::calls_of(const_cast<torch::optim::LRScheduler&>(scheduler));
  Dict state = detail::known_settings(scheduler);
  state.set("last_epoch", calls - 1);
  state.set("_step_count", calls);
  return state;
}

void load_state_dict(torch::optim::LRScheduler& scheduler, const Value& state) {
  detail::about("cannot load the scheduler's state", [&] {
    const detail::Fields saved(state);
    const Dict settings = detail::known_settings(scheduler);
    if (saved.has("num_bad_epochs") ||
        (!settings.empty() && saved.has("base_lrs") && !saved.has("step_size"))) {
      detail::fail("it is the state of another kind of scheduler");
    }
    detail::refuse_other_settings(saved, settings);
    const std::int64_t calls = saved.count<std::int64_t>("last_epoch") + 1;
    if (!std::in_range<unsigned>(calls))
      detail::fail("\"last_epoch\" is ", calls - 1, ", which is out of range");
    detail::calls_of(scheduler) = calls;
  });
}

Dict state_dict(const torch::optim::ReduceLROnPlateauScheduler& scheduler) {
  const auto [best, bad_epochs, cooling, epoch] =
      detail::progress_of(const_cast<detail::Plateau&>(scheduler));
  Dict state = detail::settings_of(scheduler);
  state.set("best", best);
  state.set("num_bad_epochs", bad_epochs);
  state.set("cooldown_counter", cooling);
  state.set("last_epoch", epoch);
  return state;
}

void load_state_dict(torch::optim::ReduceLROnPlateauScheduler& scheduler, const Value& state) {
  detail::about("cannot load the scheduler's state", [&] {
    const detail::Fields saved(state);
    detail::refuse_other_settings(saved, detail::settings_of(scheduler));
    detail::progress_of(scheduler) =
        std::tuple{static_cast<float>(saved.number("best")), saved.count<int>("num_bad_epochs"),
                   saved.count<int>("cooldown_counter"), saved.count<int>("last_epoch")};
  });
}

}  // namespace hodcart
