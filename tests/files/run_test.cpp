// Optimisers, schedulers and generators.

#include <torch/optim.h>
#include <torch/serialize.h>

#include "files/nets.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::Bag;
using testing::Net;
namespace optim = torch::optim;

namespace {

at::Tensor new_weight() { return at::zeros({2}).requires_grad_(); }

/// One step, in which the n-th parameter's gradient is n.
void take_step(optim::Optimizer& optimizer) {
  int n = 0;
  for (optim::OptimizerParamGroup& group : optimizer.param_groups()) {
    for (at::Tensor& parameter : group.params())
      parameter.mutable_grad() = at::ones_like(parameter) * ++n;
  }
  optimizer.step();
}

std::unique_ptr<optim::Optimizer> optimizer_numbered(int number, const Net& net) {
  switch (number) {
    case 0:
      return std::make_unique<optim::SGD>(net.parameters(), optim::SGDOptions(0.1).momentum(0.9));
    case 1:
      return std::make_unique<optim::Adam>(net.parameters(), optim::AdamOptions(0.1).amsgrad(true));
    case 2:
      return std::make_unique<optim::AdamW>(net.parameters(), 0.1);
    case 3:
      return std::make_unique<optim::RMSprop>(
          net.parameters(), optim::RMSpropOptions(0.1).momentum(0.5).centered(true));
    default:
      return std::make_unique<optim::Adagrad>(net.parameters(),
                                              optim::AdagradOptions(0.1).lr_decay(0.1));
  }
}

double rate_of(optim::Optimizer& optimizer) {
  return optimizer.param_groups()[0].options().get_lr();
}

}  // namespace

TEST_CASE("an optimiser's state is refused where it would mean something else") {
  Net net;
  torch::optim::AdamW adamw(net.parameters(), 0.5);
  net.fc(at::ones({3})).sum().backward();
  adamw.step();
  torch::optim::Adam adam(net.parameters());
  torch::optim::SGD sgd(net.parameters(), 0.1);
  torch::optim::AdamW fewer(net.fc->parameters());
  torch::optim::AdamW reordered({net.fc->bias, net.fc->weight, net.norm->weight, net.norm->bias},
                                0.25);
  CHECK_ERROR(argument, "state of AdamW", load_state_dict(adam, state_dict(adamw)));
  CHECK_ERROR(argument, "not the state of SGD", load_state_dict(sgd, state_dict(adamw)));
  CHECK_ERROR(argument, "has 4 parameters, but the optimiser's has 2",
              load_state_dict(fewer, state_dict(adamw)));
  CHECK_ERROR(argument, "parameter 1: \"exp_avg\" has shape [2]",
              load_state_dict(reordered, state_dict(adamw)));
  CHECK(reordered.param_groups()[0].options().get_lr() == 0.25);
  CHECK_ERROR(unsupported, "LBFGS", state_dict(torch::optim::LBFGS(net.parameters())));

  Dict group = state_dict(adamw)["param_groups"][0].as<Dict>();
  group.set("eps", "small");
  CHECK_ERROR(argument, R"(its group 0: "eps": expected a real)",
              load_state_dict(adamw, Dict{{"state", Dict()}, {"param_groups", List{group}}}));
  const Dict stray = state_dict(adamw);
  stray["state"].as<Dict>().set(9, stray["state"][0]);
  CHECK_ERROR(argument, R"("9" matches no parameter)", load_state_dict(adamw, stray));
}

TEST_CASE("each optimiser goes on exactly, from our state and from torch::save's") {
  const int number = GENERATE(0, 1, 2, 3, 4);
  const testing::Folder folder;
  const Net net;
  const auto optimizer = optimizer_numbered(number, net);
  take_step(*optimizer);
  optimizer->param_groups()[0].options().set_lr(0.05);
  SECTION("ours") { save(state_dict(*optimizer, net), folder / "o.pt"); }
  SECTION("libtorch's") { torch::save(*optimizer, (folder / "o.pt").string()); }

  Net other;
  const auto resumed = optimizer_numbered(number, other);
  load_state_dict(other, state_dict(net));
  load_state_dict(*resumed, load(folder / "o.pt"), other);
  take_step(*optimizer);
  take_step(*resumed);
  CHECK(testing::has_same_state(net, other));
}

TEST_CASE("named state is matched by name, across groups too, and is refused without the module") {
  const Bag source({{"q", new_weight()}, {"k", new_weight()}, {"v", new_weight()}});
  const Bag target({{"v", new_weight()}, {"k", new_weight()}, {"q", new_weight()}});
  const auto from = source.parameters();
  const auto to = target.parameters();
  optim::Adam saved(
      {optim::OptimizerParamGroup({from[0], from[1]}), optim::OptimizerParamGroup({from[2]})});
  saved.param_groups()[1].options().set_lr(0.5);
  take_step(saved);
  const Dict state = state_dict(saved, source);

  optim::Adam turned(
      {optim::OptimizerParamGroup({to[0]}), optim::OptimizerParamGroup({to[1], to[2]})});
  load_state_dict(turned, state, target);
  CHECK(rate_of(turned) == 0.5);
  CHECK(state_dict(turned)["state"][2]["exp_avg"].as<at::Tensor>().equal(
      state["state"][0]["exp_avg"].as<at::Tensor>()));
  CHECK(state_dict(turned, target)["param_groups"][1]["param_names"][0].as<std::string>() == "k");

  optim::Adam regrouped(
      {optim::OptimizerParamGroup({to[0], to[1]}), optim::OptimizerParamGroup({to[2]})});
  CHECK_ERROR(argument, R"("k" is in a group with other parameters)",
              load_state_dict(regrouped, state, target));
  CHECK_ERROR(argument, R"("q" and "k" could be mistaken)", load_state_dict(regrouped, state));
  CHECK_ERROR(argument, R"("q" matches no parameter of the module)",
              load_state_dict(turned, state, Net()));
  CHECK_ERROR(argument, "is not in the module", state_dict(turned, source));

  state["param_groups"][1].as<Dict>().set("param_names", List{"module.v"});
  CHECK_ERROR(argument, R"(try .strip_prefix = "module.")", load_state_dict(turned, state, target));
  load_state_dict(turned, state, target, {.strip_prefix = "module."});
}

TEST_CASE("a tied weight counts once") {
  const at::Tensor tied = new_weight();
  const Bag bag({{"in", tied}, {"mid", new_weight()}, {"out", tied}});
  optim::AdamW optimizer(bag.parameters());
  take_step(optimizer);
  const Dict state = GENERATE(true, false) ? state_dict(optimizer, bag) : state_dict(optimizer);
  CHECK(state["param_groups"][0]["params"].as<List>().size() == 2);
  optim::AdamW resumed(bag.parameters());
  load_state_dict(resumed, state, bag);
  CHECK((serialize(state_dict(resumed)) == serialize(state_dict(optimizer))));
}

TEST_CASE("keys that libtorch does not know come back out, and references to options hold") {
  const Net net;
  optim::SGD optimizer(net.parameters(), 0.1);
  optim::OptimizerOptions& options = optimizer.param_groups()[0].options();
  const Dict state = state_dict(optimizer);
  Dict group = state["param_groups"][0].as<Dict>();
  group.set("initial_lr", 0.75);
  group.set("nesterov", 1);
  load_state_dict(optimizer, state);
  options.set_lr(0.25);
  optimizer.add_param_group(std::vector{new_weight()});
  const Value groups = state_dict(optimizer)["param_groups"];
  CHECK(groups[0]["initial_lr"].as<double>() == 0.75);
  CHECK((groups[0]["lr"].as<double>() == 0.25 && groups[0]["nesterov"].as<bool>()));
  CHECK_FALSE(groups[1].as<Dict>().contains("initial_lr"));
}

TEST_CASE("a resumed scheduler decays when the unbroken one does") {
  const Net net;
  optim::SGD unbroken(net.parameters(), 1);
  optim::SGD resumed(net.parameters(), 1);
  const auto check = [&](auto first, auto second, auto step) {
    for (int i = 0; i < 2; ++i) step(first);
    load_state_dict(second, deserialize(serialize(state_dict(first))));
    load_state_dict(resumed, state_dict(unbroken));
    for (int i = 0; i < 8; ++i) {
      step(first);
      step(second);
      CHECK(rate_of(resumed) == rate_of(unbroken));
    }
    CHECK(rate_of(resumed) < 0.5);
  };
  using Plateau = optim::ReduceLROnPlateauScheduler;
  SECTION("by steps") {
    check(optim::StepLR(unbroken, 3, 0.5), optim::StepLR(resumed, 3, 0.5),
          [](auto& each) { each.step(); });
    optim::StepLR slower(resumed, 4, 0.5);
    CHECK_ERROR(argument, R"("step_size" is 3, but the scheduler has 4)",
                load_state_dict(slower, state_dict(optim::StepLR(unbroken, 3, 0.5))));
  }
  SECTION("on a plateau") {
    check(Plateau(unbroken, Plateau::min, 0.5, 2), Plateau(resumed, Plateau::min, 0.5, 2),
          [](auto& each) { each.step(1); });
  }
}

TEST_CASE("a generator goes on with the same numbers") {
  const at::Generator& generator = at::globalContext().defaultGenerator(at::kCPU);
  at::randn({3});  // It keeps the second of a pair.
  const Value state = deserialize(serialize(state_dict(generator)));
  const at::Tensor next = at::randn({5});
  load_state_dict(generator, state);
  CHECK(at::randn({5}).equal(next));
  CHECK_ERROR(argument, "cannot load the generator's state",
              load_state_dict(generator, at::zeros({3}, at::kByte)));
}
