#include "data_files.hpp"

#include <algorithm>
#include <hodcart/detail/text.hpp>
#include <map>

namespace hodcart::detail {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view split_named(std::string_view word) {
  if (is_among(word, {"train", "training"})) return "train";
  if (is_among(word, {"validation", "valid", "val", "dev"})) return "validation";
  if (is_among(word, {"test", "testing", "eval", "evaluation"})) return "test";
  return {};
}

std::vector<std::string_view> words_in(std::string_view name) {
  constexpr std::string_view separators = "-._= 0123456789";
  std::vector<std::string_view> words;
  for (std::size_t begin = name.find_first_not_of(separators); begin != std::string_view::npos;) {
    const std::size_t end = name.find_first_of(separators, begin);
    words.push_back(name.substr(begin, end - begin));
    begin = name.find_first_not_of(separators, end);
  }
  return words;
}

}  // namespace

bool is_litter(std::string_view name) {
  return name.starts_with('.') || name.starts_with("~$") || name.ends_with("_$folder$") ||
         is_among(name, {"__MACOSX", "__pycache__", "@eaDir", "_temporary", "_spark_metadata",
                         "Thumbs.db", "desktop.ini"});
}

bool is_description(std::string_view name) {
  const std::string lower = lowered(name);
  const std::string_view stem = std::string_view(lower).substr(0, lower.find('.'));
  const std::string_view extension = std::string_view(lower).substr(stem.size());
  // A table of licences, or a picture of a notice, is data.
  const bool is_prose = is_among(extension, {"", ".md", ".txt", ".rst", ".html", ".pdf"});
  return stem == "readme" ||
         (is_prose && is_among(stem, {"license", "licence", "copying", "notice", "citation"})) ||
         name.starts_with("_started_") || name.starts_with("_committed_") ||
         is_among(name, {"_SUCCESS", "_metadata", "_common_metadata", "dataset_info.json",
                         "dataset_infos.json", "dataset_dict.json", "state.json"});
}

// A folder counts only if that is all of its name, since "bullet train" may be a class.
std::string_view split_of(const std::filesystem::path& relative) {
  for (const std::filesystem::path& folder : relative.parent_path()) {
    const std::string name = lowered(folder.native());
    std::vector<std::string_view> words = words_in(name);
    std::erase(words, "split");
    if (words.size() == 1 && !split_named(words[0]).empty()) return split_named(words[0]);
  }
  const std::string name = lowered(relative.filename().native());
  for (const std::string_view word : words_in(name)) {
    if (const std::string_view split = split_named(word); !split.empty()) return split;
  }
  return {};
}

void refuse_several_splits(const std::string& folder, const std::vector<std::string>& files) {
  std::map<std::string_view, std::string> first_of_split;
  for (const std::string& file : files) {
    const std::string relative = file.substr(file.find_first_not_of('/', folder.size()));
    const std::string_view split = split_of(relative);
    if (!split.empty()) first_of_split.try_emplace(split, relative);
  }
  if (first_of_split.size() < 2) return;
  std::string splits;
  for (const auto& [split, file] : first_of_split) {
    splits += concat(splits.empty() ? "" : ", ", split, " (", quote(file), ')');
  }
  fail("it holds several splits: ", splits, "; name one with a pattern, or all of them with ",
       quote((std::filesystem::path(folder) / "**").native()));
}

}  // namespace hodcart::detail
