// A million strings in the shared containers, beside oneTBB's.

#include <oneapi/tbb/concurrent_hash_map.h>
#include <oneapi/tbb/concurrent_vector.h>
#include <oneapi/tbb/scalable_allocator.h>

#include <hodcart/shared_containers.hpp>

#include "trial.hpp"

namespace bench {
namespace {

using Strings = std::vector<std::string>;

/// `fill_and_read` makes its container, and returns the length of all that it read back.
Measurements measure(const std::function<std::size_t(const Strings&)>& fill_and_read) {
  static const Strings strings = [] {
    Strings made(1'000'000);
    for (std::size_t i = 0; i < made.size(); ++i) made[i] = "entry " + std::to_string(i);
    return made;
  }();
  std::size_t length = 0;
  for (const std::string& text : strings) length += text.size();
  const auto run = [&] { require(fill_and_read(strings) == length, "every string comes back"); };
  // Each side's allocator gives back what it has kept, or the peak would hide it.
  scalable_allocation_command(TBBMALLOC_CLEAN_ALL_BUFFERS, nullptr);
  const double memory = peak_mib_of(run);
  return {{"memory", memory}, {"milliseconds", 1e3 * seconds_of(run)}};
}

// Both sides give out copies, as a container must whose elements another thread may replace.
Measurements fill_vec(const Request& request) {
  return measure([&](const Strings& strings) {
    std::size_t length = 0;
    if (request.contender() == "hodcart") {
      const hodcart::Vec vec;
      for (const std::string& text : strings) vec.push_back(text);
      for (std::int64_t i = 0; i < std::ssize(strings); ++i)
        length += vec.get(i).as<std::string>().size();
      return length;
    }
    tbb::concurrent_vector<std::string> vec;
    for (const std::string& text : strings) vec.push_back(text);
    for (const std::string& text : vec) length += std::string(text).size();
    return length;
  });
}

Measurements fill_hash(const Request& request) {
  return measure([&](const Strings& strings) {
    std::size_t length = 0;
    if (request.contender() == "hodcart") {
      const hodcart::Hash hash;
      for (const std::string& text : strings) hash.set(text, text);
      for (const std::string& text : strings) length += hash[text].as<std::string>().size();
      return length;
    }
    tbb::concurrent_hash_map<std::string, std::string> hash;
    for (const std::string& text : strings) hash.emplace(text, text);
    for (const std::string& text : strings) {
      decltype(hash)::const_accessor found;
      if (hash.find(found, text)) length += std::string(found->second).size();
    }
    return length;
  });
}

}  // namespace

Trials container_trials() { return {{"fill_vec", fill_vec}, {"fill_hash", fill_hash}}; }

}  // namespace bench
