#include <fnmatch.h>

#include <algorithm>
#include <future>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/remote.hpp>
#include <set>

#include "braces.hpp"
#include "data_files.hpp"

namespace hodcart {
namespace detail {
namespace {

std::string joined(const std::string& folder, const std::string& name) {
  return folder.empty() || folder.ends_with('/') ? folder + name : folder + '/' + name;
}

bool has_wildcard(const std::string& text) {
  return text.find_first_of("*?[") != std::string::npos;
}

FileStatus::Kind kind_at(const std::string& path) {
  return naming([&] { return path; }, [&] { return status_of(path).kind; });
}

bool exists(const std::string& path) { return kind_at(path) != FileStatus::Kind::missing; }

/// Asks for many at once, so that the answers are known when each is looked at in turn.
void ask_stores_about(const std::vector<std::string>& paths) {
  constexpr std::size_t most_threads = 32;
  if (paths.size() < 2 || !is_address(paths.front())) return;
  static_cast<void>(kind_at(paths.front()));  // One listing may answer for all.
  std::atomic<std::size_t> next = 1;
  const auto ask = [&] {
    for (std::size_t i = next++; i < paths.size(); i = next++)
      static_cast<void>(status_of(paths[i]));
  };
  std::vector<std::future<void>> askers(std::min(most_threads, paths.size() - 1));
  for (std::future<void>& asker : askers) asker = std::async(std::launch::async, ask);
}

/// The files of one folder or pattern.
class Matches {
 public:
  explicit Matches(const FileSearch& search) : search_(search) {}

  void add_folder(const std::string& folder) {
    if (!is_first_visit(folder, nullptr)) return;
    for (const FolderEntry& entry : entries_of(folder)) add_if_data(folder, entry);
  }

  /// Adds what matches the components of a pattern, below a folder.
  void add_matching(const std::string& folder, std::span<const std::string> components) {
    if (components.empty()) return add_folder(folder);
    const std::string& first = components.front();
    if (first == "**") {
      if (!is_first_visit(folder, &first)) return;
      add_matching(folder, components.subspan(1));
      for (const FolderEntry& entry : entries_of(folder)) {
        const bool is_entered = entry.is_folder && !is_litter(entry.name);
        if (is_entered) add_matching(joined(folder, entry.name), components);
      }
      return;
    }
    const FileStatus::Kind literal = kind_at(joined(folder, first));
    if (literal != FileStatus::Kind::missing) {
      return add_match(folder, {first, literal == FileStatus::Kind::folder}, components.subspan(1));
    }
    if (!has_wildcard(first)) return;
    for (const FolderEntry& entry : entries_of(folder)) {
      if (fnmatch(first.c_str(), entry.name.c_str(), FNM_PERIOD | FNM_NOESCAPE) != 0) continue;
      if (is_litter(entry.name) && !first.starts_with('.')) continue;
      if (first == "*" && components.size() == 1) {
        add_if_data(folder, entry);
      } else {
        add_match(folder, entry, components.subspan(1));
      }
    }
  }

  std::vector<std::string> sorted() && {
    std::ranges::sort(files_);
    files_.erase(std::unique(files_.begin(), files_.end()), files_.end());
    return std::move(files_);
  }

 private:
  static std::vector<FolderEntry> entries_of(const std::string& folder) {
    return naming([&] { return folder; }, [&] { return list_folder(folder); });
  }

  // A link to a folder would otherwise give its files twice, or without end.
  bool is_first_visit(const std::string& folder, const std::string* component) {
    const auto resolve = [&] { return file_system_of(folder).resolved(folder); };
    return visited_.emplace(naming([&] { return folder; }, resolve), component).second;
  }

  void add_match(const std::string& folder, const FolderEntry& entry,
                 std::span<const std::string> rest) {
    if (entry.is_folder) return add_matching(joined(folder, entry.name), rest);
    if (rest.empty()) files_.push_back(joined(folder, entry.name));
  }

  void add_if_data(const std::string& folder, const FolderEntry& entry) {
    if (is_litter(entry.name)) return;
    if (entry.name == "_delta_log") {
      fail_unsupported(printable(folder),
                       ": it is a Delta table, whose folder also holds rows that were deleted; "
                       "export it, or name its current files");
    }
    if (entry.is_folder) return add_folder(joined(folder, entry.name));
    const std::string name = lowered(entry.name);
    const auto is_extension = [&](std::string_view ending) { return name.ends_with(ending); };
    if (is_description(entry.name) || std::ranges::any_of(search_.sidecars, is_extension)) return;
    files_.push_back(joined(folder, entry.name));
  }

  const FileSearch& search_;
  std::vector<std::string> files_;
  std::set<std::pair<std::string, const std::string*>> visited_;
};

std::vector<std::string> files_in(const std::string& folder, const FileSearch& search) {
  Matches matches(search);
  matches.add_folder(folder);
  std::vector<std::string> files = std::move(matches).sorted();
  if (files.empty()) fail_not_found(printable(folder), ": it has no files for ", search.function);
  naming([&] { return folder; },
         [&] {
           if (!search.split.empty())
             files = files_of_split(folder, std::move(files), search.split);
           refuse_several_configurations(folder, files);
           if (search.split.empty()) refuse_several_splits(folder, files);
         });
  return files;
}

std::vector<std::string> files_matching(const std::string& pattern, const FileSearch& search) {
  const std::size_t root_end = pattern.rfind('/', pattern.find_first_of("*?[")) + 1;
  const std::string root = pattern.substr(0, root_end);
  std::vector<std::string> components;
  for (const std::filesystem::path& part : std::filesystem::path(pattern.substr(root_end))) {
    std::string component = part;
    // "**.jpg" is often written for "**/*.jpg".
    if (component.starts_with("**") && component != "**") {
      components.emplace_back("**");
      component.erase(0, 1);
    }
    if (!component.empty()) components.push_back(component);
  }
  Matches matches(search);
  if (root.empty() || kind_at(root) == FileStatus::Kind::folder) {
    matches.add_matching(root, components);
  }
  std::vector<std::string> files = std::move(matches).sorted();
  if (files.empty()) fail_not_found(printable(pattern), ": no file matches it");
  if (search.split.empty()) return files;
  return naming([&] { return pattern; },
                [&] { return files_of_split(root, std::move(files), search.split); });
}

}  // namespace

bool is_pattern(const std::string& path) {
  // A store may answer a name that it lacks with a refusal, so a list is not first tried as a name.
  if (is_address(path) && expand_lists(path) != std::vector{path}) return true;
  return !exists(path) && (has_wildcard(path) || expand_lists(path) != std::vector{path});
}

std::vector<std::filesystem::path> find_files(const std::vector<std::filesystem::path>& paths,
                                              const FileSearch& search) {
  if (paths.empty()) fail(search.function, " needs at least one file");
  std::vector<std::filesystem::path> files;
  std::vector<std::string> names(paths.size());
  std::ranges::transform(paths, names.begin(), given_path);
  const auto is_list = [](const std::string& name) {
    return expand_lists(name) != std::vector{name};
  };
  if (is_address(names.front()) && std::ranges::none_of(names, is_list)) ask_stores_about(names);
  for (const std::string& given : names) {
    const std::vector<std::string> expanded =
        is_pattern(given) ? expand_lists(given) : std::vector{given};
    ask_stores_about(expanded);
    for (const std::string& path : expanded) {
      const FileStatus::Kind kind = kind_at(path);
      if (kind == FileStatus::Kind::folder) {
        std::ranges::move(files_in(path, search), std::back_inserter(files));
      } else if (kind == FileStatus::Kind::missing && has_wildcard(path)) {
        std::ranges::move(files_matching(path, search), std::back_inserter(files));
      } else if (!search.split.empty()) {
        fail(printable(path), ": `split` is for folders and patterns, and this is neither");
      } else {
        files.emplace_back(path);  // If it is missing, opening it says so.
      }
    }
  }
  return files;
}

}  // namespace detail

std::vector<std::filesystem::path> find_files(const std::vector<std::filesystem::path>& paths) {
  return detail::find_files(paths, {.function = "find_files"});
}

}  // namespace hodcart
