#include <simdjson.h>

#include <hodcart/detail/file_system.hpp>

#include "pipeline.hpp"

namespace hodcart::detail::text {
namespace {

// These files hold numbers that are too large for JSON's readers, so only one member is read.
std::optional<std::int32_t> end_token_in(const File& file, std::string_view key,
                                         const Pipeline& pipeline) {
  using simdjson::ondemand::json_type;
  const simdjson::padded_string json(trimmed(file.read(0, file.size())));
  simdjson::ondemand::parser parser;
  try {
    simdjson::ondemand::document document = parser.iterate(json);
    auto member = document[key];
    if (member.error() == simdjson::NO_SUCH_FIELD) return std::nullopt;
    simdjson::ondemand::value value = member.value();
    const json_type type = value.type();
    if (type == json_type::null) return std::nullopt;
    if (type == json_type::object) value = value["content"].value();
    if (type == json_type::array) value = value.at(0).value();
    if (type == json_type::number || type == json_type::array) {
      const std::int64_t id = value.get_int64();
      // A model that was made from scratch keeps the default id of another vocabulary.
      return id >= 0 && id < pipeline.size() ? std::optional<std::int32_t>(id) : std::nullopt;
    }
    const std::string_view token = value.get_string();
    if (const auto id = pipeline.id_of(token); id || token.empty()) return id;
    refuse_file(file, ErrorKind::damaged, "the tokenizer lacks the end token ", quote(token));
  } catch (const simdjson::simdjson_error& error) {
    refuse_file(file, ErrorKind::damaged, key, " cannot be read: ", error.what());
  }
}

}  // namespace

std::optional<std::int32_t> read_end_token(const std::filesystem::path& folder,
                                           const Pipeline& pipeline) {
  for (const auto& [name, key] : {std::pair("tokenizer_config.json", "eos_token"),
                                  std::pair("special_tokens_map.json", "eos_token"),
                                  std::pair("config.json", "eos_token_id")}) {
    if (status_of(folder / name).kind != FileStatus::Kind::file) continue;
    if (const auto id = end_token_in(File(folder / name), key, pipeline)) return id;
  }
  return std::nullopt;
}

}  // namespace hodcart::detail::text
