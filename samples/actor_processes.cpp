// Actor processes balance a pole with the learner's weights, which they read from shared memory,
// and send it their episodes. Any of them may be killed.

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <torch/optim/adam.h>
#include <unistd.h>

#include <hodcart/ipc.hpp>
#include <hodcart/random.hpp>
#include <numeric>

#include "support/run.hpp"

namespace {

constexpr std::int64_t features = 4;
constexpr std::int64_t longest_episode = 200;

/// A pole on a cart that is pushed left or right, 50 times a second.
struct CartPole {
  explicit CartPole(hodcart::Random& random) {
    for (float& part : state) part = static_cast<float>(random.uniform(-0.05, 0.05));
  }

  [[nodiscard]] bool is_up() const { return std::abs(state[0]) < 2.4 && std::abs(state[2]) < 0.21; }
  void push(bool right) {
    constexpr float gravity = 9.8, mass = 1.1, pole_mass = 0.1, half_length = 0.5, seconds = 0.02;
    auto& [place, speed, angle, spin] = state;
    const float sine = std::sin(angle);
    const float cosine = std::cos(angle);
    const float pull =
        ((right ? 10.F : -10.F) + pole_mass * half_length * spin * spin * sine) / mass;
    const float turn = (gravity * sine - cosine * pull) /
                       (half_length * (4.F / 3 - pole_mass * cosine * cosine / mass));
    place += seconds * speed;
    speed += seconds * (pull - pole_mass * half_length * turn * cosine / mass);
    angle += seconds * spin;
    spin += seconds * turn;
  }

  std::array<float, features> state{};
};

hodcart::Dict play(const at::Tensor& weights, hodcart::Random& random) {
  // The learner writes without a lock, so this may mix two of its steps. That does no harm here.
  const at::Tensor policy = weights.clone();
  std::vector<float> states;
  std::vector<float> actions;
  for (CartPole cart(random); cart.is_up() && actions.size() < longest_episode;) {
    const double score =
        std::inner_product(cart.state.begin(), cart.state.end(), policy.data_ptr<float>(), 0.0);
    const bool right = random.bernoulli(1 / (1 + std::exp(-score)));
    states.insert(states.end(), cart.state.begin(), cart.state.end());
    actions.push_back(right ? 1 : 0);
    cart.push(right);
  }
  return {{"states", at::tensor(states).view({-1, features})}, {"actions", at::tensor(actions)}};
}

std::string inbox_of(pid_t process) { return "actor_processes-" + std::to_string(process); }

[[noreturn]] void act(int seed, pid_t learner) {
  try {
    const hodcart::Inbox inbox(inbox_of(getpid()));
    // A short queue keeps the episodes close to the latest weights.
    const hodcart::Outbox episodes(inbox_of(learner), {.capacity = 2});
    const auto weights = inbox.receive_for(std::chrono::seconds(30)).value().as<at::Tensor>();
    for (hodcart::Random random(seed);;) episodes.send(play(weights, random));
  } catch (const hodcart::Error&) {
    std::exit(0);  // The learner has gone.
  } catch (...) {
    std::exit(1);
  }
}

/// One step of REINFORCE. Returns the episodes' mean length.
double improve(const std::vector<hodcart::Value>& episodes, const at::Tensor& weights,
               torch::optim::Adam& optimizer) {
  std::vector<at::Tensor> states;
  std::vector<at::Tensor> actions;
  std::vector<at::Tensor> returns;
  for (const hodcart::Value& episode : episodes) {
    states.push_back(episode["states"].as<at::Tensor>());
    actions.push_back(episode["actions"].as<at::Tensor>());
    returns.push_back(at::arange(actions.back().numel(), 0, -1, at::kFloat));
  }
  const at::Tensor left = at::cat(returns);
  const at::Tensor surprise = at::binary_cross_entropy_with_logits(
      at::cat(states).mv(weights), at::cat(actions), {}, {}, at::Reduction::None);
  optimizer.zero_grad();
  (surprise * (left - left.mean()) / left.std()).mean().backward();
  optimizer.step();
  return static_cast<double>(left.numel()) / static_cast<double>(episodes.size());
}

int learn(int actors, int steps) {
  at::set_num_threads(1);
  const pid_t learner = getpid();
  std::vector<pid_t> children(actors);
  for (int i = 0; i < actors; ++i) {
    children[i] = fork();
    if (children[i] < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (children[i] == 0) act(i, learner);
  }

  const auto on_leave = [&](const hodcart::Departure& actor) {
    std::cout << fmt::format("actor {} has left, and {} remain\n", actor.pid, --actors);
    if (actors == 0) throw std::runtime_error("no actor is left");
  };
  const hodcart::Inbox inbox(inbox_of(learner), {.on_leave = on_leave});
  const at::Tensor weights = hodcart::shared_empty({features}).zero_().requires_grad_();
  for (const pid_t child : children) hodcart::Outbox(inbox_of(child)).send(weights.detach());

  torch::optim::Adam optimizer({weights}, 0.1);
  const int judged_steps = (steps + 1) / 2;
  double judged_length = 0;
  for (int step = 0; step < steps; ++step) {
    std::vector<hodcart::Value> episodes(16);
    for (hodcart::Value& episode : episodes) episode = *inbox.receive();
    const double length = improve(episodes, weights, optimizer);
    if (step >= steps - judged_steps) judged_length += length / judged_steps;
    if (step == 0) std::cout << fmt::format("actors: {}\n", fmt::join(children, " "));
    if (step % 50 == 0)
      std::cout << fmt::format("step {}: up for {:.0f}\n", step, length) << std::flush;
  }
  inbox.close();
  for (const pid_t child : children) waitpid(child, nullptr, 0);
  std::cout << fmt::format("in the second half, the pole stays up for {:.0f} of {} steps\n",
                           judged_length, longest_episode);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  int actors = 3;
  int steps = 400;
  CLI::App app("Actor processes feed a learner. Kill one by the pid that it prints.");
  app.option_defaults()->always_capture_default();
  app.add_option("--actors", actors)->check(CLI::Range(1, 256));
  app.add_option("--steps", steps)->check(CLI::PositiveNumber);
  return samples::run(app, argc, argv, [&] { return learn(actors, steps); });
}
