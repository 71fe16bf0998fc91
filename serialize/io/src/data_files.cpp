#include "data_files.hpp"

#include <algorithm>
#include <hodcart/detail/file_system.hpp>
#include <map>
#include <set>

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

std::string path_within(const std::string& folder, const std::string& file) {
  return file.substr(file.find_first_not_of('/', folder.size()));
}

/// Hugging Face names a split's files as in "train_sft-00000-of-00003.parquet".
std::string_view split_of_shard(std::string_view name) {
  const std::size_t of = name.find("-of-");
  if (of == name.npos || of < 7 || name[of - 6] != '-' ||
      !parsed_as<unsigned>(name.substr(of - 5, 5)))
    return {};
  return name.substr(0, of - 6);
}

/// The first file of each split, and each file's split.
struct Splits {
  Splits(const std::string& folder, const std::vector<std::string>& files) {
    bool has_usual = false;
    for (const std::string& file : files)
      has_usual = has_usual || !split_of(path_within(folder, file)).empty();
    for (const std::string& file : files) {
      const std::filesystem::path relative = path_within(folder, file);
      const std::string name = relative.filename();
      const std::string_view shard = has_usual ? split_of_shard(name) : "";
      const std::string_view by_folder = split_of(relative.parent_path() / "file");
      const std::string_view split = !by_folder.empty() ? by_folder
                                     : !shard.empty()   ? shard
                                                        : split_of(relative);
      of_files.emplace_back(split);
      if (!split.empty()) first_files.try_emplace(of_files.back(), relative);
    }
  }

  [[nodiscard]] std::string listed() const {
    std::string splits;
    for (const auto& [split, file] : first_files) {
      splits += concat(splits.empty() ? "" : ", ", printable(split), " (", quote(file), ')');
    }
    return splits;
  }

  std::map<std::string, std::string> first_files;
  std::vector<std::string> of_files;
};

/// Whether a folder on the way, or the file up to its first dot or hyphen, has that very name.
bool is_named(const std::filesystem::path& relative, const std::string& split) {
  const std::string name = relative.filename();
  const std::filesystem::path folders = relative.parent_path();
  return name.substr(0, name.find_first_of(".-")) == split ||
         std::ranges::find(folders, std::filesystem::path(split)) != folders.end();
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
  // A table of licences, or an image of a notice, is data.
  const bool is_prose = is_among(extension, {"", ".md", ".txt", ".rst", ".html", ".pdf"});
  // `map` and `filter` of Hugging Face's datasets leave their results beside the data.
  const bool is_result = name.starts_with("cache-") && name.ends_with(".arrow");
  return stem == "readme" || is_result ||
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
  const Splits splits(folder, files);
  if (splits.first_files.size() < 2) return;
  fail("it holds several splits: ", splits.listed(),
       "; name one with a pattern or a table's `split`, or all of them with ",
       quote((std::filesystem::path(folder) / "**").native()));
}

void refuse_several_configurations(const std::string& folder,
                                   const std::vector<std::string>& files) {
  const std::filesystem::path card = std::filesystem::path(folder) / "README.md";
  if (version_or_none(card).size == 0) return;
  std::set<std::string> folders;
  for (const std::string& file : files) {
    const std::filesystem::path inner =
        std::filesystem::path(path_within(folder, file)).parent_path();
    for (const std::filesystem::path& name : inner) folders.insert(name);
  }
  constexpr std::string_view key = "config_name:";
  const std::string text = File(card).read(0, 16 << 20);
  std::set<std::string> names;
  for (std::size_t at = text.find(key); at != text.npos; at = text.find(key, at + 1)) {
    const std::size_t start = at + key.size();
    std::string name(trimmed(text.substr(start, text.find('\n', start) - start)));
    std::erase_if(name, [](char letter) { return letter == '"' || letter == '\''; });
    if (folders.contains(name)) names.insert(name);
  }
  if (names.size() < 2) return;
  fail("it holds ", names.size(), " configurations, such as ", quote(*names.begin()), " and ",
       quote(*names.rbegin()), "; name the folder of one");
}

std::vector<std::string> files_of_split(const std::string& folder, std::vector<std::string> files,
                                        const std::string& split) {
  const Splits splits(folder, files);
  const std::string_view usual =
      splits.first_files.contains(split) ? std::string_view(split) : split_named(split);
  const bool is_known = splits.first_files.contains(std::string(usual));
  std::vector<std::string> chosen;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::string& own = splits.of_files[i];
    const bool is_its = is_known ? own == usual
                                 : (!usual.empty() && split_named(own) == usual) ||
                                       is_named(path_within(folder, files[i]), split);
    if (is_its) chosen.push_back(files[i]);
  }
  // Data without splits is for training, as Hugging Face has it.
  if (chosen.empty() && splits.first_files.empty() && split == "train") return files;
  if (chosen.empty()) {
    fail_not_found("it has no split ", quote(split), ", but has ",
                   splits.first_files.empty() ? "none" : splits.listed());
  }
  return chosen;
}

}  // namespace hodcart::detail
