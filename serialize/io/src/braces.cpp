#include "braces.hpp"

#include <fmt/format.h>

#include <array>
#include <boost/algorithm/string/finder.hpp>
#include <boost/algorithm/string/iter_find.hpp>
#include <hodcart/detail/text.hpp>
#include <utility>

namespace hodcart::detail {
namespace {

constexpr std::size_t most_paths = 1'000'000;

std::vector<std::string> split_at(const std::string& text, const char* separator) {
  std::vector<std::string> parts;
  return boost::iter_split(parts, text, boost::first_finder(separator));
}

[[noreturn]] void refuse_count(const std::string& pattern) {
  fail_unsupported(quote(pattern), " stands for over ", most_paths, " files");
}

/// What stands between two braces. Nothing, if it is neither a range nor a list.
std::vector<std::string> choices_in(const std::string& text) {
  if (text.find(',') != std::string::npos) return split_at(text, ",");
  const std::vector<std::string> ends = split_at(text, "..");
  std::array<std::int64_t, 2> numbers{};
  std::size_t width = 0;
  if (ends.size() != 2) return {};
  for (std::size_t i = 0; i < 2; ++i) {
    numbers[i] = parsed_as<std::int64_t>(ends[i]).value_or(-1);
    if (numbers[i] < 0) return {};
    if (ends[i].size() > 1 && ends[i].front() == '0')
      width = std::max(ends[0].size(), ends[1].size());
  }
  const auto [first, last] = numbers;
  if (std::cmp_greater_equal(std::abs(last - first), most_paths)) refuse_count(text);
  std::vector<std::string> choices;
  for (std::int64_t i = 0; i <= std::abs(last - first); ++i) {
    choices.push_back(fmt::format("{:0{}}", first < last ? first + i : first - i, width));
  }
  return choices;
}

std::vector<std::string> without_braces(const std::string& pattern) {
  std::vector<std::string> paths{""};
  for (std::size_t done = 0; done < pattern.size();) {
    const std::size_t close = std::min(pattern.find('}', done), pattern.size());
    const std::size_t open = close < pattern.size() ? pattern.rfind('{', close) : std::string::npos;
    std::vector<std::string> choices;
    if (open != std::string::npos && open >= done) {
      choices = choices_in(pattern.substr(open + 1, close - open - 1));
    }
    const std::string before = pattern.substr(done, (choices.empty() ? close + 1 : open) - done);
    if (choices.empty()) choices.emplace_back();
    if (paths.size() * choices.size() > most_paths) refuse_count(pattern);
    for (const std::string& start : std::exchange(paths, {})) {
      for (const std::string& choice : choices)
        paths.emplace_back(start).append(before).append(choice);
    }
    done = close + 1;
  }
  return paths;
}

}  // namespace

std::vector<std::string> expand_lists(const std::string& pattern) {
  std::vector<std::string> paths;
  for (const std::string& part : split_at(pattern, "::")) {
    std::ranges::copy(without_braces(part), std::back_inserter(paths));
    if (paths.size() > most_paths) refuse_count(pattern);
  }
  return paths;
}

}  // namespace hodcart::detail
