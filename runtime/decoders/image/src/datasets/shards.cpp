// Which members of a shard are the image and its label.

#include <boost/algorithm/string/case_conv.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/shards.hpp>
#include <nlohmann/json.hpp>

#include "../decode/open.hpp"
#include "image_source.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {
namespace {

enum ShardRule : std::size_t { image_rule, label_rule };
constexpr std::string_view json_prefix = "json:";

std::string_view last_extension(std::string_view field) {
  return field.substr(field.rfind('.') + 1);
}
bool is_json_name(std::string_view name) {
  const std::string extension =
      boost::to_lower_copy(std::string(last_extension(name)), std::locale::classic());
  return extension == "json" || extension == "jsn";
}

std::optional<int> image_rank(std::string_view field, const ShardMember& member) {
  const std::string_view extension = last_extension(field);
  const int farther = extension == field ? 0 : 2;
  if (is_torchvision_extension(extension)) return farther;
  if (is_image_extension(extension)) return farther + 1;
  if (member.note.starts_with('\0') && begins_like_image(member.note.substr(1))) return 4;
  return std::nullopt;
}

/// The keys of a JSON member's note that hold its label. Several are ambiguous.
std::vector<std::pair<std::string, nlohmann::json>> json_labels(std::string_view note,
                                                                const std::string& key) {
  if (note.empty()) return {};
  const auto json = nlohmann::json::parse(note, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return {{"", json}};
  const std::string clearest = key.empty() ? std::string(label_keys.front()) : key;
  if (json.contains(clearest)) return {{clearest, json[clearest]}};
  std::vector<std::pair<std::string, nlohmann::json>> found;
  for (const std::string_view name : label_keys) {
    if (key.empty() && json.contains(name) && json[name].is_number())
      found.emplace_back(name, json[name]);
  }
  return found;
}

ExampleRules image_rules(const ImageShardOptions& options) {
  const auto exactly = [](const std::string& name) {
    std::string wanted =
        boost::to_lower_copy(name.substr(name.starts_with('.') ? 1 : 0), std::locale::classic());
    return [wanted](std::string_view field, const ShardMember&) {
      return field == wanted ? std::optional(0) : std::nullopt;
    };
  };
  ExampleRules rules{
      .members = {{"image", image_rank,
                   "; name its member in `picture`, or set dots_in_keys if they are two examples"}},
      .needs_a_member = true};
  rules.members[image_rule].most_bytes = largest_image_file;
  if (!options.picture.empty()) rules.members[image_rule].rank = exactly(options.picture);
  if (options.label == "") return rules;
  const bool is_json = options.label && options.label->starts_with(json_prefix);
  if (is_json) rules.json_key = options.label->substr(json_prefix.size());
  const auto label_rank = [is_json, key = rules.json_key](
                              std::string_view field,
                              const ShardMember& member) -> std::optional<int> {
    const std::string_view extension = last_extension(field);
    const int farther = extension == field ? 0 : 1;
    if (!is_json && extension == "cls") return farther;
    if (!is_json && (extension == "cls2" || extension == "label")) return 2 + farther;
    if (is_json_name(field) && !json_labels(member.note, key).empty()) return 4 + farther;
    return std::nullopt;
  };
  rules.members.push_back({"label", label_rank, "; name its member in `label`", false});
  if (options.label && !is_json) rules.members[label_rule].rank = exactly(*options.label);
  return rules;
}

class ShardedImages final : public ImageSource {
 public:
  ShardedImages(const std::vector<std::filesystem::path>& paths, const ImageShardOptions& options)
      : shards_(paths, image_rules(options), options.shards, "ImageShards") {
    std::int64_t first = 0;
    while (first < size() && !shards_.find(first, image_rule)) ++first;
    if (first == size()) {
      fail(printable(paths.front().native()), ": the shards have no images",
           options.picture.empty() ? "" : " named " + quote(options.picture),
           "; they should hold pairs such as 0001.jpg and 0001.cls");
    }

    if (options.label != "") read_labels(options);
  }

  [[nodiscard]] std::int64_t size() const override { return shards_.size(); }
  [[nodiscard]] std::string fingerprint() const override { return shards_.fingerprint().text(); }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return shards_.blocks(); }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add(json_key_, classes.names());
    shards_.add_provenance(provenance);
  }
  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    shards_.fetch_ahead(index, fetching);
  }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    return shards_.path_of(index, image_rule);
  }

  [[nodiscard]] std::int64_t label(std::int64_t index) const override {
    shards_.check(index);
    if (labels_.empty()) return -1;
    if (labels_[index]) return *labels_[index];
    const std::string text = label_text(index, shards_.member(index, label_rule));
    fail_damaged(printable(shards_.path_of(index, label_rule)), ": ",
                 text.empty() ? "it has no label" : quote(text) + " is none of the `classes`");
  }

 private:
  void write(Row& row) const override {
    const std::int64_t own = label(row.index());
    shards_.write_members(row, *this);
    row.uninitialized_span<std::int64_t>(1)[0] = own;
  }

  template <class... Parts>
  [[noreturn]] void refuse_label(std::int64_t index, const Parts&... parts) const {
    fail(printable(shards_.path_of(index, label_rule)), ": ", parts...);
  }

  /// Empty for a null.
  [[nodiscard]] std::string label_text(std::int64_t index, const ShardMember& member) const {
    constexpr std::string_view way_out =
        "; name the label in `label`, or set that to \"\" for none";
    if (!is_json_name(member.name)) {
      if (member.note.starts_with('\0'))
        refuse_label(index, "it holds neither a whole number nor a short name", way_out);
      return std::string(member.note);
    }
    const auto found = json_labels(member.note, json_key_);
    if (found.size() > 1) {
      refuse_label(index, "both ", quote(found[0].first), " and ", quote(found[1].first),
                   " may be the label; set `label` to ", quote(concat(json_prefix, found[0].first)),
                   ", or to \"\" for none");
    }
    const nlohmann::json value = found.empty() ? nlohmann::json() : found.front().second;
    if (value.is_structured() || value.is_discarded())
      refuse_label(index, "it is not JSON whose label is one number or name", way_out);
    if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
    return value.is_null()     ? ""
           : value.is_string() ? std::string(trimmed(value.get_ref<const std::string&>()))
                               : value.dump();
  }

  void read_labels(const ImageShardOptions& options) {
    if (options.label && options.label->starts_with(json_prefix))
      json_key_ = options.label->substr(json_prefix.size());
    std::map<std::string, std::vector<std::int64_t>> examples;  // By label.
    for (std::int64_t i = 0; i < size(); ++i) {
      if (const std::optional<ShardMember> member = shards_.find(i, label_rule))
        examples[label_text(i, *member)].push_back(i);
    }
    if (examples.empty() && options.label)
      fail("no example of the shards has the label ", quote(*options.label));
    if (examples.empty()) return;
    examples.erase("");
    classes = options.classes.empty() ? names_among(examples) : options.classes;
    const std::vector<std::string>& names = classes.names();
    labels_.resize(size());
    for (const auto& [text, indices] : examples) {
      const auto named = std::ranges::find(names, text);
      const std::optional<std::int64_t> label =
          named != names.end() ? named - names.begin() : whole_number_in(text);
      for (const std::int64_t i : indices) labels_[i] = label;
    }
  }

  /// None, if all are numbers.
  [[nodiscard]] std::vector<std::string> names_among(
      const std::map<std::string, std::vector<std::int64_t>>& examples) const {
    const auto is_number = [](const auto& entry) {
      return whole_number_in(entry.first).has_value();
    };
    const auto is_number_like = [](const auto& entry) {
      return entry.first.find_first_not_of("0123456789+-., []") == std::string::npos;
    };
    const auto word = std::ranges::find_if_not(examples, is_number);
    if (word == examples.end()) return {};
    if (std::ranges::any_of(examples, is_number) || std::ranges::any_of(examples, is_number_like)) {
      refuse_label(word->second.front(),
                   "it should hold a whole number, as labels of these shards do, but has ",
                   quote(word->first), "; if they are all names, list the `classes`");
    }
    const auto names = std::views::keys(examples);
    return {names.begin(), names.end()};
  }

  Shards shards_;
  std::string json_key_;
  std::vector<std::optional<std::int64_t>> labels_;  // None, if the shards have none.
};

}  // namespace
}  // namespace detail

ImageShards::ImageShards(const std::vector<std::filesystem::path>& shards,
                         const ImageOptions& options, const ImageShardOptions& members)
    : ImageDataset(options, std::make_shared<const detail::ShardedImages>(shards, members)) {}

}  // namespace hodcart
