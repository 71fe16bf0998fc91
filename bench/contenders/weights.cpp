// Work on a model's weights. Every input is from peer_weights.py, whose tensor "w7" is filled
// with 7.

#include <ATen/Parallel.h>
#include <ATen/ops/full.h>
#include <torch/nn/module.h>

#include <hodcart/checkpoints.hpp>
#include <hodcart/pool.hpp>
#include <iostream>

#include "commands.hpp"
#include "trial.hpp"

namespace bench {
namespace {

constexpr std::int64_t side = 1024;

std::size_t bytes_in(const Request& request) {
  return request.number("tensors") * side * side * sizeof(float);
}

hodcart::Dict numbered_weights(const Request& request, at::ScalarType dtype = at::kFloat) {
  hodcart::Dict state;
  for (std::int64_t i = 0; i < request.number("tensors"); ++i) {
    state.set("w" + std::to_string(i), at::full({side, side}, i, dtype));
  }
  return state;
}

void require_numbered(const hodcart::Value& state, const Request& request) {
  for (std::int64_t i = 0; i < request.number("tensors"); ++i) {
    const auto tensor = state["w" + std::to_string(i)].as<at::Tensor>();
    require(tensor[-1][-1].item<std::int64_t>() == i, "the values come back");
  }
}

template <class Action>
Measurements timed(const Request& request, Action action) {
  at::set_num_threads(hodcart::available_cpus());  // As in a program that sets nothing.
  warm_free_memory(bytes_in(request) * 9 / 4);
  Measurements measured;
  measured["memory"] = peak_mib_of([&] { measured["milliseconds"] = 1e3 * seconds_of(action); });
  return measured;
}

Measurements merge_sharded(const Request& request) {
  const std::string& path = request.text("path");
  const Measurements measured = timed(request, [&] {
    hodcart::cli::ConvertOptions options;
    options.in = request.text("data");
    options.out = path;
    hodcart::cli::convert(options);
  });
  require_numbered(hodcart::load(path, {.mmap = true}), request);
  std::filesystem::remove(path);
  return measured;
}

Measurements load_sharded(const Request& request) {
  hodcart::Value state;
  const Measurements measured =
      timed(request, [&] { state = hodcart::load(request.text("data")); });
  require_numbered(state, request);
  return measured;
}

Measurements load_into_module(const Request& request) {
  torch::nn::Module module;
  const at::ScalarType dtype = request.text("dtype") == "bfloat16" ? at::kBFloat16 : at::kFloat;
  for (const auto& [name, tensor] : numbered_weights(request, dtype)) {
    module.register_parameter(name.as<std::string>(), tensor.as<at::Tensor>().zero_());
  }
  const Measurements measured =
      timed(request, [&] { hodcart::load_params(module, request.text("data")); });
  require_numbered(hodcart::state_dict(module), request);
  return measured;
}

Measurements compare_weights(const Request& request) {
  std::ostringstream report;
  std::streambuf* const replies = std::cout.rdbuf(report.rdbuf());
  const Measurements measured =
      timed(request, [&] { hodcart::cli::diff(request.text("data"), request.text("other")); });
  std::cout.rdbuf(replies);
  require(std::ranges::count(report.view(), '\n') == request.number("tensors"),
          "all tensors differ");
  return measured;
}

Measurements stall_of_save(const Request& request) {
  const hodcart::Dict state = numbered_weights(request);
  const std::filesystem::path folder = request.text("path");
  std::filesystem::remove_all(folder);
  hodcart::Checkpoints run(folder, {.keep = 1});
  std::vector<at::Tensor> copies;
  std::int64_t step = 0;
  const auto stall = [&] {
    if (request.contender() == "hodcart") return run.save(step++, state);
    for (std::size_t i = 0; const auto& [name, value] : state) {
      if (copies.size() == i) {
        copies.push_back(value.as<at::Tensor>().clone());
      } else {
        copies[i].copy_(value.as<at::Tensor>());
      }
      ++i;
    }
  };
  const double first = timed(request, stall).at("milliseconds");
  run.wait();
  const double later = timed(request, stall).at("milliseconds");
  if (const auto last = run.latest()) require_numbered(last->state, request);
  std::filesystem::remove_all(folder);
  return {{"first", first}, {"later", later}};
}

}  // namespace

Trials weight_trials() {
  return {{"merge_sharded", merge_sharded},
          {"load_sharded", load_sharded},
          {"load_into_module", load_into_module},
          {"compare_weights", compare_weights},
          {"stall_of_save", stall_of_save}};
}

}  // namespace bench
