// What a pass over one shard notes.

#include <boost/algorithm/string/predicate.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "indexing.hpp"
#include "tar_reader.hpp"

namespace hodcart::detail {
namespace {

constexpr std::int64_t longest_note = 256;
constexpr std::int64_t longest_json = 1 << 20;
constexpr std::size_t signature_bytes = 18;

bool has_extension(std::string_view name, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions, [&](const char* extension) {
    return boost::iends_with(name, extension, std::locale::classic());
  });
}

std::string note_of_json(std::string_view text, const std::string& json_key) {
  using Json = nlohmann::json;
  const auto is_wanted = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event != Json::parse_event_t::key) return depth <= 1;
    const auto& key = parsed.get_ref<const std::string&>();
    return depth == 1 && (key == json_key || std::ranges::count(label_keys, key) > 0);
  };
  // Python writes NaN, which is no JSON, so a failure is noted only where a label may be at stake.
  const Json json = Json::parse(text, is_wanted, /*allow_exceptions=*/false);
  if (json.is_discarded()) return text.find("\"label\"") == std::string_view::npos ? "" : "?";
  return json.is_number() || (json.is_object() && !json.empty()) ? json.dump() : "";
}

std::string note_of(TarReader& tar, const TarReader::Header& header, const std::string& json_key) {
  const bool is_json = has_extension(header.name, {".json", ".jsn"});
  if (is_json ? header.size > longest_json
              : has_extension(header.name, {".jpg", ".jpeg", ".png", ".webp"}))
    return {};
  std::string text(is_json ? header.size : std::min(header.size, longest_note), '\0');
  tar.read(text);
  if (is_json) return note_of_json(text, json_key);
  // Captions would make the index as large as their shard.
  const bool is_label =
      has_extension(header.name, {".cls", ".cls2", ".index", ".inx", ".id", ".label"});
  if (header.size <= longest_note && (is_label || whole_number_in(text)))
    return std::string(trimmed(text));
  return has_extension(header.name, {".txt"}) ? "" : '\0' + text.substr(0, signature_bytes);
}

}  // namespace

std::optional<std::int64_t> whole_number_in(std::string_view text) {
  text = trimmed(text);
  if (const auto whole = parsed_as<std::int64_t>(text)) return whole;
  const std::optional<double> number = parsed_as<double>(text);
  if (!number || std::trunc(*number) != *number || std::abs(*number) > 0x1p53) return {};
  return static_cast<std::int64_t>(*number);
}

ShardIndex index_shard(const File& shard, const std::string& json_key) {
  using Kind = TarReader::Header::Kind;
  ShardIndex index;
  naming_file(shard, [&] {
    TarReader tar(shard);
    index.is_compressed = tar.is_compressed();
    boost::unordered_flat_map<std::string, std::size_t> by_name;
    while (std::optional<TarReader::Header> header = tar.next()) {
      std::string note;
      if (header->kind == Kind::file) {
        note = note_of(tar, *header, json_key);
      } else if (header->kind == Kind::hard_link) {
        const auto target = by_name.find(header->target);
        if (target == by_name.end())
          fail_damaged(quote(header->name), " links to a member that is missing");
        const ShardMember same = index[target->second];
        note = same.note;
        header->offset = same.offset;
        header->size = same.size;
      } else {
        header->size =
            header->kind == Kind::sparse ? ShardMember::sparse : ShardMember::symbolic_link;
      }
      if (index.entries.size() == std::numeric_limits<std::int32_t>::max()) {
        fail_unsupported("it has over 2^31 members");
      }
      const std::int64_t name_end = std::ssize(index.text += header->name);
      by_name[std::move(header->name)] = index.entries.size();
      index.entries.push_back(
          {header->offset, header->size, name_end, std::ssize(index.text += note)});
    }
  });
  return index;
}

}  // namespace hodcart::detail
