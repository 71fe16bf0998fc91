#pragma once

// A trial runs one contender once and returns its measurements. bench/run.py asks for trials in
// turn, so that a slow spell of the machine falls on all contenders alike.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace bench {

struct Request {
  [[nodiscard]] const std::string& text(const std::string& key) const { return words.at(key); }
  [[nodiscard]] std::int64_t number(const std::string& key) const { return std::stoll(text(key)); }
  [[nodiscard]] const std::string& contender() const { return text("contender"); }

  std::map<std::string, std::string> words;
};

using Measurements = std::map<std::string, double>;
using Trials = std::map<std::string, std::function<Measurements(const Request&)>>;

Trials pool_trials();
Trials future_trials();
Trials container_trials();
Trials composing_trials();
Trials handoff_trials();
Trials process_trials();
Trials loader_trials();
Trials dataset_trials();
Trials token_trials();
Trials table_trials();
Trials text_trials();
Trials store_trials();
Trials image_trials();
Trials audio_trials();
Trials file_trials();
Trials weight_trials();

/// Fails the trial, so that no contender wins by skipping work.
void require(bool condition, const char* what);

double cpu_seconds();
double resident_mib();
/// The same without the pages of mapped files.
double anonymous_mib();
/// How far resident memory rose above its level before `action`.
double peak_mib_of(const std::function<void()>& action);
/// A virtual machine gives idle pages back to its host, and the first to touch them again pays
/// several times the cost of a read. This keeps that out of every contender's time.
void warm_free_memory(std::size_t bytes);
/// Calls of `operator new`, on any thread.
std::int64_t allocations_of(const std::function<void()>& action);

template <class Action>
double seconds_of(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double percentile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  return samples[std::lround(share * static_cast<double>(samples.size() - 1))];
}

}  // namespace bench
