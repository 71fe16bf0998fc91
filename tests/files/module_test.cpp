#include <torch/nn/modules/activation.h>
#include <torch/serialize.h>

#include "files/nets.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::Bag;
using testing::has_same_state;
using testing::Net;

TEST_CASE("parameters and buffers load by name or by position") {
  const testing::Folder folder;
  const auto source = std::make_shared<Net>();
  Net target;
  SECTION("ours") {
    save_params(*source, folder / "m",
                {.format = GENERATE(Format::torch, Format::safetensors, Format::torchscript)});
  }
  SECTION("libtorch's") { torch::save(source, (folder / "m").string()); }
  load_params(target, folder / "m");
  CHECK(has_same_state(target, *source));
  CHECK(target.fc->weight.requires_grad());

  Net by_position;
  torch::save(source->parameters(), (folder / "list.pt").string());
  CHECK_ERROR(argument, R"("norm.running_mean" is missing)",
              load_params(by_position, folder / "list.pt"));
  load_params(by_position, folder / "list.pt", {.strict = false});
  CHECK(by_position.fc->bias.equal(source->fc->bias));
}

TEST_CASE("one error lists every mismatch, and nothing has changed") {
  const Net source;
  Net target;
  const std::string before = serialize(state_dict(target));
  Dict state = state_dict(source);
  state.erase("fc.bias");
  state.set("extra", 1);
  state.set("fc.weight", at::ones({2, 4}));
  state.set("norm.bias", at::ones({2}, at::kLong));
  const std::string message = testing::message_of([&] { load_state_dict(target, state); });
  for (const char* part :
       {R"("fc.weight" has shape [2, 4], but the module expects [2, 3])", R"("fc.bias" is missing)",
        R"("extra" is unexpected)", R"("norm.bias" is int64)"}) {
    testing::check_contains(message, part);
  }
  CHECK(serialize(state_dict(target)) == before);

  const ParamsReport report = load_state_dict(target, state, {.strict = false});
  CHECK(report.missing == std::vector<std::string>{"fc.bias"});
  CHECK(report.unexpected == std::vector<std::string>{"extra"});
  CHECK(report.misshapen == std::vector<std::string>{"fc.weight", "norm.bias"});
  CHECK(target.norm->running_mean.equal(source.norm->running_mean));
}

TEST_CASE("a prefix is stripped, and floating dtypes convert") {
  const Net source;
  Net target;
  Dict state;
  for (const auto& [name, tensor] : state_dict(source)) {
    state.set("module." + name.as<std::string>(), tensor.as<at::Tensor>().to(at::kDouble));
  }
  CHECK_ERROR(argument, R"(try .strip_prefix = "module.")", load_state_dict(target, state));
  load_state_dict(target, state, {.strip_prefix = "module."});
  CHECK(has_same_state(target, source));
}

TEST_CASE("rename hears each name once, after the prefix, and may leave an entry out") {
  Bag bag({{"a", at::zeros({1})}, {"b", at::zeros({1})}});
  const Dict state{{"m.A", at::ones({1})}, {"m.B", at::ones({1}) * 2}, {"m.cache", 3}};
  std::vector<std::string> heard;
  load_state_dict(bag, state, {.strip_prefix = "m.", .rename = [&](const std::string& name) {
                                 heard.push_back(name);
                                 return name == "A" ? "b" : name == "B" ? "a" : "";
                               }});
  CHECK(heard == std::vector<std::string>{"A", "B", "cache"});
  CHECK((testing::total(bag["a"]) == 2 && testing::total(bag["b"]) == 1));
  CHECK_ERROR(argument, R"(two entries have the name "a")",
              load_state_dict(bag, state, {.rename = [](const std::string&) { return "a"; }}));
}

TEST_CASE("torch::load reads a module from save_params") {
  const testing::Folder folder;
  const auto nested = [] {
    auto module = std::make_shared<Net>();
    module->register_module("0", std::make_shared<Net>())
        ->register_module("act ü", torch::nn::ReLU());
    return module;
  };
  const auto source = nested();
  auto target = nested();
  save_params(*source, folder / "m.pt", {.format = Format::torchscript});
  torch::load(target, (folder / "m.pt").string());
  CHECK(has_same_state(*target, *source));
  CHECK(load(folder / "m.pt")["0.fc.weight"].as<at::Tensor>().requires_grad());
}

TEST_CASE("the batch counter may be missing, or of the weights' dtype") {
  const Net source;
  Net target;
  Dict state = state_dict(source);
  state.erase("norm.num_batches_tracked");
  CHECK(load_state_dict(target, state).missing.empty());

  state.set("norm.num_batches_tracked", at::scalar_tensor(GENERATE(2049, 100'000), at::kLong));
  target.to(at::kHalf);
  load_state_dict(target, state);
  Net back;
  load_state_dict(back, state_dict(target));
  CHECK(back.norm->num_batches_tracked.item<int>() >= 2048);
}

TEST_CASE("tch's names load") {
  const Net source;
  Net target;
  Dict state;
  for (const auto& [key, tensor] : state_dict(source)) {
    auto name = key.as<std::string>();
    std::ranges::replace(name, '.', '|');
    state.set(name, tensor);
  }
  load_state_dict(target, state);
  CHECK(has_same_state(target, source));
}

TEST_CASE("a buffer takes any dtype that converts exactly") {
  Bag bag({{"mask", at::zeros({2})}, {"small", at::zeros({2}, at::kByte)}});
  load_state_dict(bag, Dict{{"mask", at::arange(2).to(at::kBool)}, {"small", at::arange(2.0)}});
  CHECK(bag["mask"].equal(at::arange(2.0)));
  CHECK_ERROR(argument, R"("small" is int8)",
              load_state_dict(
                  bag, Dict{{"mask", at::ones({2})}, {"small", at::ones({2}, at::kChar).neg()}}));
}

TEST_CASE("a tied weight may be saved once, but not with two values") {
  const at::Tensor weight = at::zeros({2, 2}).requires_grad_();
  Bag bag({{"in", weight}, {"out", weight}, {"turned", weight.detach().t()}});
  const at::Tensor saved = at::arange(4.0).view({2, 2});
  CHECK_ERROR(argument, "saved values differ",
              load_state_dict(bag, Dict{{"in", saved}, {"out", saved + 1}}));
  CHECK_ERROR(argument, "saved values differ",
              load_state_dict(bag, Dict{{"in", saved}, {"turned", saved}}));
  CHECK(testing::total(weight) == 0);
  load_state_dict(bag, Dict{{"out", saved}});
  load_state_dict(
      bag, Dict{{"in", saved.clone()}, {"out", saved.to(at::kDouble)}, {"turned", saved.t()}});
  CHECK(weight.equal(saved));
}

TEST_CASE("a finite value that would become infinite is refused") {
  const at::ScalarType dtype = GENERATE(at::kHalf, at::kFloat8_e4m3fn);
  Bag bag({{"w", at::zeros({2}, dtype)}});
  CHECK_ERROR(argument, R"("w" has a value of size 100000, which is too large)",
              load_state_dict(bag, Dict{{"w", at::arange(2.0) * -1e5}}));
  Bag mask({{"w", at::zeros({1}, at::kHalf)}});
  load_state_dict(mask, Dict{{"w", at::ones({1}) * -HUGE_VAL}});
  CHECK(mask["w"].isinf().item<bool>());
}

TEST_CASE("an expanded buffer loads what it can hold, and refuses the rest before any change") {
  Bag bag({{"w", at::zeros({2}).requires_grad_()}, {"ids", at::zeros({1, 3}).expand({2, 3})}});
  CHECK_ERROR(
      argument, R"("ids" has different values)",
      load_state_dict(bag, Dict{{"w", at::ones({2})}, {"ids", at::arange(6.0).view({2, 3})}}));
  CHECK(testing::total(bag["w"]) == 0);
  load_state_dict(bag, Dict{{"w", at::ones({2})}, {"ids", at::arange(3.0).repeat({2, 1})}});
  CHECK(testing::total(bag["ids"]) == 6);
}

TEST_CASE("a file that is being overwritten in place gives its old weights, or an error") {
  const testing::Folder folder;
  const std::filesystem::path path = folder / GENERATE("model.safetensors", "model.pt");
  torch::nn::Module module;
  const at::Tensor weights = module.register_buffer("w", at::ones({4 << 20}));
  save_params(module, path);
  const std::string bytes = testing::bytes_of(path);
  for (int round = 0; round < 8; ++round) {
    (void)folder.write(path.filename(), bytes);
    weights.zero_();
    const std::jthread writer([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(400 * round));
      std::filesystem::resize_file(path, 1000);
    });
    const bool has_failed =
        testing::message_of([&] { load_params(module, path); }).starts_with(path.native());
    CHECK(testing::total(weights) == (has_failed ? 0 : weights.numel()));
  }
}
