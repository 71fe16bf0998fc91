#pragma once

// What the C++ sides of the tests of datasets share: PROGRAM REQUESTS.pt REPLIES.pt

#include <hodcart/files.hpp>
#include <hodcart/tar_shards.hpp>

namespace testing {

template <class T>
void read_value(const hodcart::Value& value, T& option) {
  if constexpr (std::is_same_v<T, char>) {
    option = value.as<std::string>().at(0);
  } else if constexpr (std::is_same_v<T, hodcart::Value>) {
    option = value;
  } else if constexpr (std::is_same_v<T, at::ScalarType>) {
    option = value.as<at::Tensor>().scalar_type();
  } else if constexpr (std::is_constructible_v<T, std::string> && std::ranges::range<T>) {
    option = value.as<std::string>();
  } else if constexpr (requires {
                         option.emplace();
                         option.has_value();
                       }) {
    read_value(value, option.emplace());
  } else if constexpr (requires { option.fill(0); }) {
    for (std::size_t i = 0; i < option.size(); ++i) read_value(value[i], option[i]);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& [key, entry] : value.as<hodcart::Dict>())
      read_value(entry, option[key.template as<std::string>()]);
  } else if constexpr (requires { option.first; }) {
    read_value(value[0], option.first);
    read_value(value[1], option.second);
  } else if constexpr (requires { option.emplace_back(); }) {
    for (const hodcart::Value& element : value.as<hodcart::List>())
      read_value(element, option.emplace_back());
  } else {
    option = value.as<T>();
  }
}

template <class T>
void read_option(const hodcart::Dict& request, const char* key, T& option) {
  if (request.contains(key)) read_value(request[key], option);
}

template <class T>
T option_in(const hodcart::Dict& request, const char* key, T fallback = {}) {
  read_option(request, key, fallback);
  return fallback;
}

using Paths = std::vector<std::filesystem::path>;
using Names = std::vector<std::string>;

inline hodcart::TarShardOptions shard_options_in(const hodcart::Dict& request,
                                                 hodcart::Dict& reply) {
  hodcart::List progress;
  reply.set("progress", progress);
  hodcart::TarShardOptions options{
      .progress = [progress](std::uint64_t done, std::uint64_t /*total*/) mutable {
        progress.push_back(done);
      }};
  read_option(request, "index", options.index);
  read_option(request, "block_bytes", options.cache_bytes);
  read_option(request, "dots_in_keys", options.dots_in_keys);
  read_option(request, "numbers", options.numbers);
  return options;
}

/// Copies the request's "replacement" over its "replaced".
inline void replace_file(const hodcart::Dict& request) {
  if (!request.contains("replacement")) return;
  std::filesystem::copy_file(request["replacement"].as<std::string>(),
                             request["replaced"].as<std::string>(),
                             std::filesystem::copy_options::overwrite_existing);
}

inline void answer_all(char** arguments, hodcart::Dict (*answer)(const hodcart::Dict&)) {
  hodcart::List replies;
  for (const hodcart::Value& request : hodcart::load(arguments[1]).as<hodcart::List>()) {
    try {
      replies.push_back(answer(request.as<hodcart::Dict>()));
    } catch (const hodcart::Error& error) {
      constexpr std::array kinds{"argument", "not_found", "unsupported",
                                 "damaged",  "changed",   "system"};
      replies.push_back(hodcart::Dict{{"error", error.what()},
                                      {"kind", kinds.at(static_cast<std::size_t>(error.kind()))}});
    }
  }
  hodcart::save(replies, arguments[2]);
}

}  // namespace testing
