// A folder can hold several sets of weights, each as one file or as shards:
//
//     model.safetensors   model.safetensors.index.json   model-00001-of-00002.safetensors
//
// All three belong to the set "model.safetensors".

#include "folder/listing.hpp"

#include <hodcart/detail/file_system.hpp>
#include <map>
#include <set>

#include "about.hpp"
#include "text.hpp"

namespace hodcart::detail {
namespace {

namespace fs = std::filesystem;

/// A name such as "model-00001-of-00002.safetensors".
struct NumberedName {
  std::string whole;
  std::string set;
  int number = 0;
  int count = 0;
};

std::optional<NumberedName> numbered(const std::string& name) {
  constexpr std::string_view middle = "-of-";
  constexpr const char* digits = "0123456789";
  constexpr std::size_t most_digits = 9;
  const std::size_t of = name.rfind(middle);
  if (of == std::string::npos || of == 0) return std::nullopt;
  const std::size_t dash = name.find_last_not_of(digits, of - 1);
  const std::size_t end = name.find_first_not_of(digits, of + middle.size());
  if (dash == std::string::npos || end == std::string::npos) return std::nullopt;
  const std::string number = name.substr(dash + 1, of - dash - 1);
  const std::string count = name.substr(of + middle.size(), end - of - middle.size());
  if (number.empty() || count.empty() || std::max(number.size(), count.size()) > most_digits) {
    return std::nullopt;
  }
  return NumberedName{name, name.substr(0, dash) + name.substr(end), parse_number<int>(number),
                      parse_number<int>(count)};
}

struct WeightSet {
  [[nodiscard]] const std::string& first_file() const {
    return !index.empty() ? index : !single.empty() ? single : shards.front().whole;
  }

  std::string single;
  std::string index;
  std::vector<NumberedName> shards;
};
using WeightSets = std::map<std::string, WeightSet>;

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  for (FolderEntry& entry : list_folder(folder)) names.insert(std::move(entry.name));
  return names;
}

// A trainer leaves other pickles beside the weights, such as training_args.bin.
bool is_weights_name(std::string_view name) {
  return name.ends_with(".safetensors") ||
         (name.ends_with(".bin") && name.find("model") != std::string_view::npos);
}

// The index of "model.fp16.safetensors" is "model.safetensors.index.fp16.json".
std::optional<std::string> set_of_index(const std::string& name) {
  constexpr std::string_view mark = ".index";
  const std::size_t at = name.rfind(".index.");
  if (at == std::string::npos || !name.ends_with(".json")) return std::nullopt;
  const fs::path plain = name.substr(0, at);
  const std::string variant = name.substr(0, name.rfind('.')).substr(at + mark.size());
  return plain.stem().native() + variant + plain.extension().native();
}

WeightSets sets_among(const std::set<std::string>& names) {
  WeightSets sets;
  for (const std::string& name : names) {
    if (name.starts_with('.')) continue;
    if (const auto set = set_of_index(name)) sets[*set].index = name;
    if (!is_weights_name(name)) continue;
    if (const auto shard = numbered(name)) {
      sets[shard->set].shards.push_back(*shard);
    } else {
      sets[name].single = name;
    }
  }
  return sets;
}

ModelIndex index_in(const fs::path& folder, const WeightSet& set) {
  return about(set.index, [&] { return read_shard_index(folder / set.index); });
}

[[noreturn]] void refuse_both(const std::string& first, const std::string& second) {
  fail("it has more than one set of weights, such as ", quote(first), " and ", quote(second),
       "; name the file or the index that you mean");
}

WeightSet chosen_set(const fs::path& folder, const std::set<std::string>& names) {
  WeightSets sets = sets_among(names);
  for (const char* usual : {"model.safetensors", "pytorch_model.bin",
                            "diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"}) {
    if (sets.contains(usual)) return sets[usual];
  }
  std::set<std::string> indexed;
  bool has_safetensors = false;
  for (const auto& [name, set] : sets) {
    has_safetensors = has_safetensors || name.ends_with(".safetensors");
    if (set.index.empty()) continue;
    for (const std::string& file : index_in(folder, set).files) indexed.insert(file);
  }
  std::erase_if(sets, [&](const auto& entry) {
    return indexed.contains(entry.second.first_file()) ||
           (has_safetensors && entry.first.ends_with(".bin"));
  });
  if (sets.empty()) {
    fail_not_found(
        "it is a folder with no model's weights, such as model.safetensors or pytorch_model.bin",
        names.contains("snapshots") ? "; name one of the folders in its \"snapshots\"" : "");
  }
  const WeightSet& first = sets.begin()->second;
  if (sets.size() > 1) refuse_both(first.first_file(), sets.rbegin()->second.first_file());
  return first;
}

// Some published sets have a shard 0 as well, and still end at their count.
ModelIndex complete_shards(const std::vector<NumberedName>& shards) {
  const NumberedName& first = shards.front();
  ModelIndex index;
  std::set<int> numbers;
  for (const NumberedName& shard : shards) {
    if (shard.count != first.count || !numbers.insert(shard.number).second) {
      refuse_both(first.whole, shard.whole);
    }
    index.files.push_back(shard.whole);
  }
  for (int number = 1; number <= first.count; ++number) {
    if (!numbers.contains(number)) {
      fail_not_found("shard ", number, " of ", first.count, " is missing, beside ",
                     quote(first.whole));
    }
  }
  return index;
}

}  // namespace

bool is_sharded_checkpoint(const fs::path& path) {
  if (!is_folder(path)) return false;
  const std::set<std::string> names = names_in(path);
  return sets_among(names).empty() && std::ranges::any_of(names, [](const std::string& name) {
           return name == ".metadata" || name.ends_with(".distcp");
         });
}

ModelIndex weights_in(const fs::path& folder) {
  const WeightSet set = chosen_set(folder, names_in(folder));
  if (!set.index.empty()) {
    ModelIndex index = index_in(folder, set);
    if (set.single.empty() || std::ranges::binary_search(index.files, set.single)) return index;
    // Saving one file over shards can remove them and leave their index.
    const auto is_there = [&](const std::string& file) {
      return status_of(folder / file).kind != FileStatus::Kind::missing;
    };
    if (std::ranges::any_of(index.files, is_there)) refuse_both(set.single, set.index);
  }
  if (set.single.empty()) return complete_shards(set.shards);
  if (!set.shards.empty()) refuse_both(set.single, set.shards.front().whole);
  return {.files = {set.single}};
}

}  // namespace hodcart::detail
