// The C++ side of the tests against PyTorch: torch_peer REQUEST.pt REPLY.pt

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim.h>

#include <hodcart/params.hpp>

#include "llama.hpp"

using namespace hodcart;
namespace nn = torch::nn;
namespace optim = torch::optim;

namespace {

std::unique_ptr<optim::Optimizer> optimizer_named(const std::string& name,
                                                  const nn::Module& model) {
  if (name == "SGD")
    return std::make_unique<optim::SGD>(model.parameters(), optim::SGDOptions(0.1).momentum(0.9));
  if (name == "Adam")
    return std::make_unique<optim::Adam>(model.parameters(), optim::AdamOptions(0.1).amsgrad(true));
  if (name == "RMSprop")
    return std::make_unique<optim::RMSprop>(model.parameters(),
                                            optim::RMSpropOptions(0.01).centered(true));
  if (name == "Adagrad") return std::make_unique<optim::Adagrad>(model.parameters(), 0.1);
  return std::make_unique<optim::AdamW>(model.parameters(), 0.1);
}

Value train(const Dict& request) {
  nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::BatchNorm1d(8), nn::Linear(8, 2));
  const auto optimizer = optimizer_named(request["optimizer_class"].as<std::string>(), *model);
  if (request.contains("model")) load_state_dict(*model, request["model"]);
  if (request.contains("optimizer")) load_state_dict(*optimizer, request["optimizer"], *model);
  optim::StepLR schedule(*optimizer, 3, 0.5);
  if (request.contains("schedule")) load_state_dict(schedule, request["schedule"]);
  const at::Generator& generator = at::globalContext().defaultGenerator(at::kCPU);
  if (request.contains("random")) load_state_dict(generator, request["random"]);
  const auto input = request["input"].as<at::Tensor>();
  for (int step = 0; step < request["steps"].as<int>(); ++step) {
    optimizer->zero_grad();
    model->forward(input).sub(input.slice(1, 2)).square().mean().backward();
    optimizer->step();
    if (request.contains("schedule")) schedule.step();
  }
  model->eval();
  return Dict{{"model", state_dict(*model)},      {"optimizer", state_dict(*optimizer, *model)},
              {"schedule", state_dict(schedule)}, {"drawn", at::rand({2})},
              {"random", state_dict(generator)},  {"output", model->forward(input).detach()}};
}

Value made_in_cpp() {
  const at::Tensor base = at::arange(12.0);
  const at::Tensor learned = at::ones({2}).requires_grad_();
  const Hash hash;
  hash.set("k", Vec{AtomicCounter(3)});
  return Dict{{"base", base},
              {"view", base.view({3, 4}).t().slice(0, 1)},
              {"bits", base.view(at::kInt)},
              {"as_ints", learned.detach().view(at::kInt)},
              {"learned", learned},
              {"plain", Tuple{Value(), true, -1, 255, 1LL << 40, 0.5, "ü", Bytes{"\xff"}, Bytes()}},
              {"hash", hash}};
}

/// What C++ reads at each path of keys.
Value look_up(const Dict& request) {
  const Value loaded = load(request["file"].as<std::string>(), {.mmap = request.contains("mmap")});
  List found;
  for (const Value& keys : request["paths"].as<List>()) {
    Value value = loaded;
    for (const Value& key : keys.as<List>()) value = value[key];
    found.push_back(value.kind() == Value::Kind::object ? value.as<double>() : value);
  }
  return found;
}

Value llama_logits(const Dict& request) {
  testing::Llama llama;
  load_params(llama, request["folder"].as<std::string>());
  return llama.forward(request["tokens"].as<at::Tensor>()).detach();
}

Value model_of_sharded(const Dict& request) {
  nn::Sequential model(nn::Linear(5, 6), nn::Tanh(), nn::Linear(6, 7), nn::Linear(7, 1));
  load_params(*model, request["sharded"].as<std::string>(),
              {.strict = false, .strip_prefix = "model."});
  return state_dict(*model);
}

Value answer(const Dict& request) try {
  if (request.empty()) return made_in_cpp();
  if (request.contains("sharded")) return model_of_sharded(request);
  if (request.contains("folder")) return llama_logits(request);
  return request.contains("paths") ? look_up(request) : train(request);
} catch (const Error& error) {
  return error.what();
}

}  // namespace

int main(int /*argc*/, char** argv) { save(answer(load(argv[1]).as<Dict>()), argv[2]); }
