#include <hodcart/packed.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tokenizer.hpp>
#include <thread>

#include "trial.hpp"

namespace bench {
namespace {

/// A new tokenizer has empty caches. Two threads take a few documents at a time.
Measurements encoding(const Request& request) {
  std::vector<std::string> texts;
  double bytes = 0;
  const hodcart::Loader loader(hodcart::table_files({request.text("data")}), {.batch_size = 256});
  for (const hodcart::Batch& batch : loader.epoch(0)) {
    for (const std::string_view text : batch.texts("text"))
      bytes += static_cast<double>(texts.emplace_back(text).size());
  }
  std::optional<hodcart::Tokenizer> tokenizer;
  const double opening = seconds_of([&] { tokenizer.emplace(request.text("tokenizer")); });
  std::vector<std::vector<std::int32_t>> ids(texts.size());
  std::atomic<std::size_t> taken = 0;
  const auto encode = [&] {
    constexpr std::size_t step = 16;
    for (std::size_t first = 0; (first = taken.fetch_add(step)) < texts.size();) {
      for (std::size_t i = first; i < std::min(first + step, texts.size()); ++i)
        ids[i] = tokenizer->encode(texts[i], {.add_special_tokens = false});
    }
  };
  const double seconds = seconds_of([&] {
    const std::jthread first(encode);
    const std::jthread second(encode);
  });
  double tokens = 0;
  for (const auto& each : ids) tokens += static_cast<double>(each.size());
  return {{"rate", bytes / seconds / 1e6}, {"opening", 1e3 * opening}, {"tokens", tokens}};
}

/// From opening the files to the last batch of an epoch.
Measurements text_to_rows(const Request& request) {
  const std::filesystem::path cache = request.text("cache");
  std::filesystem::remove_all(cache);
  const double before = anonymous_mib();
  double most = before;
  double rows = 0;
  const double seconds = seconds_of([&] {
    const auto documents = hodcart::tokenized(
        hodcart::table_files({request.text("data")}), "text",
        hodcart::Tokenizer(request.text("tokenizer")),
        {.cache = cache, .progress = [&](auto, auto) { most = std::max(most, anonymous_mib()); }});
    const hodcart::Loader loader(hodcart::packed(documents, {.length = 1024}),
                                 {.batch_size = 16, .order = hodcart::Order::shuffled});
    for (const hodcart::Batch& batch : loader.epoch(0)) rows += static_cast<double>(batch.size());
    most = std::max(most, anonymous_mib());
  });
  std::filesystem::remove_all(cache);
  return {{"milliseconds", 1e3 * seconds}, {"rows", rows}, {"memory", most - before}};
}

}  // namespace

Trials text_trials() { return {{"encoding", encoding}, {"text_to_rows", text_to_rows}}; }

}  // namespace bench
