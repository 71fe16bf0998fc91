// Actor jobs play a guessing game with the learner's latest weights, and send it what happened.

#include <ATen/Parallel.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>
#include <torch/optim/adam.h>

#include <hodcart/loader.hpp>

#include "support/run.hpp"

namespace {

constexpr int features = 8;
constexpr int actions = 4;

/// The one action that pays.
at::Tensor best_action(const at::Tensor& states) { return states.slice(-1, 0, actions).argmax(-1); }

void act(int seed, const hodcart::Hash& latest, const hodcart::Channel<hodcart::Dict>& experience) {
  const at::NoGradGuard no_grad;
  hodcart::Random random(seed);
  for (bool is_wanted = true; is_wanted;) {
    const at::Tensor state = at::empty({features});
    for (float& x : std::span(state.data_ptr<float>(), features))
      x = static_cast<float>(random.normal());
    const bool explores = random.bernoulli(0.3);
    const auto action =
        explores ? random.integer(0, actions)
                 : latest["weights"].as<at::Tensor>().mv(state).argmax().item<std::int64_t>();
    const bool pays = action == best_action(state).item<std::int64_t>();
    is_wanted =
        experience.send({{"state", state}, {"action", action}, {"reward", pays ? 1.0 : 0.0}});
  }
}

int learn(int actors, int steps) {
  using namespace std::chrono_literals;
  at::set_num_threads(1);
  const at::Tensor weights = at::zeros({actions, features}).requires_grad_();
  torch::optim::Adam optimizer({weights}, 0.05);
  hodcart::Hash latest;
  latest.set("weights", weights.detach().clone());
  const hodcart::Channel<hodcart::Dict> experience(256);

  hodcart::Pool pool(actors);
  std::vector<hodcart::Future<void>> acting(actors);
  for (int i = 0; i < actors; ++i)
    acting[i] = pool.submit(hodcart::job(act, i, latest, experience));

  const std::vector<hodcart::Field> fields{
      {"state", at::kFloat, {features}}, {"action", at::kLong}, {"reward"}};
  for (const hodcart::Batch& batch :
       hodcart::batches(experience, fields, {.batch_size = 32, .max_wait = 50ms})) {
    const at::Tensor scores =
        batch["state"].mm(weights.t()).gather(1, batch["action"].unsqueeze(1));
    optimizer.zero_grad();
    at::binary_cross_entropy_with_logits(scores.squeeze(1), batch["reward"]).backward();
    optimizer.step();
    latest.set("weights", weights.detach().clone());
    if (--steps == 0) experience.close();
  }
  hodcart::when_all(std::move(acting)).get();

  const at::Tensor states = at::randn({2000, features});
  const at::Tensor is_right = states.mm(weights.t()).argmax(1).eq(best_action(states));
  std::cout << fmt::format("greedy accuracy {:.1f}%\n",
                           100 * is_right.to(at::kFloat).mean().item<double>());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  int actors = 2;
  int steps = 400;
  CLI::App app("Actor jobs feed a learner through a channel.");
  app.option_defaults()->always_capture_default();
  app.add_option("--actors", actors)->check(CLI::Range(1, 256));
  app.add_option("--steps", steps)->check(CLI::PositiveNumber);
  return samples::run(app, argc, argv, [&] { return learn(actors, steps); });
}
