#pragma once

// Each optimiser's options and state under Python's keys. A layout has:
//     group, state               what is saved of them
//     options_from, state_from   the reverse; a null state is none
//     state_keys                 all that a parameter's state may hold

#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include "state/assignment.hpp"
#include "state/fields.hpp"

namespace hodcart::detail {

inline at::Tensor moment(const Fields& state, std::string_view key, const at::Tensor& parameter) {
  const at::Tensor saved =
      state.read(key, [](const Value& value) { return value.as<at::Tensor>(); });
  if (!saved.defined() || saved.is_meta() || saved.is_nested())
    fail(quote(key), " has no plain data");
  if (saved.sizes() != parameter.sizes()) {
    fail(quote(key), " has shape ", saved.sizes(), ", but the parameter has ", parameter.sizes());
  }
  if (!saved.is_floating_point() && saved.dtype() != parameter.dtype() &&
      !(saved.is_complex() && parameter.is_complex())) {
    fail(quote(key), " is ", dtype_name(saved.scalar_type()), ", but the parameter is ",
         dtype_name(parameter.scalar_type()));
  }
  if (const auto problem = why_not_in_range(saved, parameter.scalar_type()))
    fail(quote(key), ' ', *problem);
  return at::empty_like(parameter.detach()).copy_(saved.to_dense());
}

/// Undefined if it is neither needed nor there.
inline at::Tensor moment_if(bool is_needed, const Fields& state, std::string_view key,
                            const at::Tensor& parameter) {
  return is_needed || state.has(key) ? moment(state, key, parameter) : at::Tensor();
}

inline Dict with_step(std::int64_t step,
                      std::initializer_list<std::pair<const char*, at::Tensor>> moments) {
  constexpr std::int64_t exact_in_float = 1 << 24;
  Dict saved{{"step", at::scalar_tensor(step, step <= exact_in_float ? at::kFloat : at::kDouble)}};
  for (const auto& [key, tensor] : moments) {
    if (tensor.defined()) saved.set(key, tensor);
  }
  return saved;
}

inline void expect_key(const Fields& group, std::string_view key, std::string_view optimizer) {
  if (!group.has(key)) fail("it is not the state of ", optimizer, ": it has no ", quote(key));
}

struct SgdLayout {
  using Options = torch::optim::SGDOptions;
  using State = torch::optim::SGDParamState;
  static constexpr std::array state_keys{"momentum_buffer"};

  static Dict group(const Options& options) {
    return {{"lr", options.lr()},
            {"momentum", options.momentum()},
            {"dampening", options.dampening()},
            {"weight_decay", options.weight_decay()},
            {"nesterov", options.nesterov()}};
  }
  static Dict state(const State& state) { return {{"momentum_buffer", state.momentum_buffer()}}; }

  static Options options_from(const Fields& group) {
    expect_key(group, "dampening", "SGD");
    return Options(group.number("lr"))
        .momentum(group.number("momentum"))
        .dampening(group.number("dampening"))
        .weight_decay(group.number("weight_decay"))
        .nesterov(group.flag("nesterov"));
  }
  static std::unique_ptr<State> state_from(const Fields& saved, const at::Tensor& parameter,
                                           const Options& /*options*/) {
    if (!saved.has("momentum_buffer")) return nullptr;
    auto state = std::make_unique<State>();
    state->momentum_buffer(moment(saved, "momentum_buffer", parameter));
    return state;
  }
};

template <class AdamOptions, class AdamState>
struct AdamLayout {
  using Options = AdamOptions;
  using State = AdamState;
  static constexpr std::array state_keys{"step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  static constexpr bool is_decoupled = std::same_as<Options, torch::optim::AdamWOptions>;

  static Dict group(const Options& options) {
    return {{"lr", options.lr()},
            {"betas", Tuple{std::get<0>(options.betas()), std::get<1>(options.betas())}},
            {"eps", options.eps()},
            {"weight_decay", options.weight_decay()},
            {"amsgrad", options.amsgrad()},
            {"decoupled_weight_decay", is_decoupled}};
  }
  static Dict state(const State& state) {
    return with_step(state.step(), {{"exp_avg", state.exp_avg()},
                                    {"exp_avg_sq", state.exp_avg_sq()},
                                    {"max_exp_avg_sq", state.max_exp_avg_sq()}});
  }

  static Options options_from(const Fields& group) {
    // RAdam and NAdam have betas too. The AdamW of transformers has correct_bias and no amsgrad.
    const bool is_from_transformers = group.has("correct_bias");
    if (!is_from_transformers) expect_key(group, "amsgrad", "Adam or AdamW");
    if (is_from_transformers && !group.flag("correct_bias")) {
      fail_unsupported("it has correct_bias=False, which libtorch does not");
    }
    const bool was_decoupled = group.has("decoupled_weight_decay")
                                   ? group.flag("decoupled_weight_decay")
                                   : is_from_transformers || is_decoupled;
    const double decay = group.number("weight_decay");
    if (decay != 0 && was_decoupled != is_decoupled) {
      fail("it is the state of ", is_decoupled ? "Adam" : "AdamW", ", whose weight decay differs");
    }
    return Options(group.number("lr"))
        .betas(group.read("betas",
                          [](const Value& betas) {
                            return std::tuple(Fields::number_in(betas[0]),
                                              Fields::number_in(betas[1]));
                          }))
        .eps(group.number("eps"))
        .weight_decay(decay)
        .amsgrad(group.flag("amsgrad"));
  }
  static std::unique_ptr<State> state_from(const Fields& saved, const at::Tensor& parameter,
                                           const Options& options) {
    if (saved.all().empty()) return nullptr;
    auto state = std::make_unique<State>();
    state->step(saved.count<std::int64_t>("step"));
    state->exp_avg(moment(saved, "exp_avg", parameter));
    state->exp_avg_sq(moment(saved, "exp_avg_sq", parameter));
    state->max_exp_avg_sq(moment_if(options.amsgrad(), saved, "max_exp_avg_sq", parameter));
    return state;
  }
};

struct RmspropLayout {
  using Options = torch::optim::RMSpropOptions;
  using State = torch::optim::RMSpropParamState;
  static constexpr std::array state_keys{"step", "square_avg", "momentum_buffer", "grad_avg"};

  static Dict group(const Options& options) {
    return {{"lr", options.lr()},
            {"momentum", options.momentum()},
            {"alpha", options.alpha()},
            {"eps", options.eps()},
            {"centered", options.centered()},
            {"weight_decay", options.weight_decay()}};
  }
  static Dict state(const State& state) {
    return with_step(state.step(), {{"square_avg", state.square_avg()},
                                    {"momentum_buffer", state.momentum_buffer()},
                                    {"grad_avg", state.grad_avg()}});
  }

  static Options options_from(const Fields& group) {
    expect_key(group, "centered", "RMSprop");
    return Options(group.number("lr"))
        .momentum(group.number("momentum"))
        .alpha(group.number("alpha"))
        .eps(group.number("eps"))
        .centered(group.flag("centered"))
        .weight_decay(group.number("weight_decay"));
  }
  static std::unique_ptr<State> state_from(const Fields& saved, const at::Tensor& parameter,
                                           const Options& options) {
    if (saved.all().empty()) return nullptr;
    auto state = std::make_unique<State>();
    state->step(saved.count<std::int64_t>("step"));
    state->square_avg(moment(saved, "square_avg", parameter));
    state->momentum_buffer(moment_if(options.momentum() > 0, saved, "momentum_buffer", parameter));
    state->grad_avg(moment_if(options.centered(), saved, "grad_avg", parameter));
    return state;
  }
};

struct AdagradLayout {
  using Options = torch::optim::AdagradOptions;
  using State = torch::optim::AdagradParamState;
  static constexpr std::array state_keys{"step", "sum"};

  static Dict group(const Options& options) {
    return {{"lr", options.lr()},
            {"lr_decay", options.lr_decay()},
            {"eps", options.eps()},
            {"weight_decay", options.weight_decay()},
            {"initial_accumulator_value", options.initial_accumulator_value()}};
  }
  static Dict state(const State& state) { return with_step(state.step(), {{"sum", state.sum()}}); }

  static Options options_from(const Fields& group) {
    expect_key(group, "lr_decay", "Adagrad");
    Options options(group.number("lr"));
    options.lr_decay(group.number("lr_decay")).weight_decay(group.number("weight_decay"));
    // Early releases had neither.
    if (group.has("eps")) options.eps(group.number("eps"));
    if (group.has("initial_accumulator_value"))
      options.initial_accumulator_value(group.number("initial_accumulator_value"));
    return options;
  }
  // Its step expects every parameter to have a state.
  static std::unique_ptr<State> state_from(const Fields& saved, const at::Tensor& parameter,
                                           const Options& options) {
    auto state = std::make_unique<State>();
    const bool is_fresh = saved.all().empty();
    state->step(is_fresh ? 0 : saved.count<std::int64_t>("step"));
    state->sum(is_fresh ? at::full_like(parameter.detach(), options.initial_accumulator_value())
                        : moment(saved, "sum", parameter));
    return state;
  }
};

/// Calls `use` with the optimiser's layout.
template <class Use>
auto with_layout(const torch::optim::Optimizer& optimizer, Use use) {
  namespace optim = torch::optim;
  if (dynamic_cast<const optim::SGD*>(&optimizer) != nullptr) return use(SgdLayout());
  if (dynamic_cast<const optim::Adam*>(&optimizer) != nullptr) {
    return use(AdamLayout<optim::AdamOptions, optim::AdamParamState>());
  }
  if (dynamic_cast<const optim::AdamW*>(&optimizer) != nullptr) {
    return use(AdamLayout<optim::AdamWOptions, optim::AdamWParamState>());
  }
  if (dynamic_cast<const optim::RMSprop*>(&optimizer) != nullptr) return use(RmspropLayout());
  if (dynamic_cast<const optim::Adagrad*>(&optimizer) != nullptr) return use(AdagradLayout());
  fail_unsupported("hodcart knows the state of SGD, Adam, AdamW, RMSprop and Adagrad, but not of ",
                   c10::demangle(typeid(optimizer).name()));
}

}  // namespace hodcart::detail
