#include "decoders.hpp"

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "splitters.hpp"
#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

using Tokens = TokenDecoder::Tokens;

/// A step that calls `change` with each token, and whether it is the first.
template <class Change>
auto changing_each(Change change) {
  return [change](Tokens& tokens) {
    for (std::string& token : tokens) change(token, &token == tokens.data());
  };
}

void decode_byte_level(Tokens& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) {
    const std::size_t before = bytes.size();
    bool spells_bytes = true;
    for_each_character(token, [&](char32_t code, std::string_view) {
      const int byte = byte_for_character(code);
      spells_bytes = spells_bytes && byte >= 0;
      bytes += static_cast<char>(byte);
    });
    if (!spells_bytes) bytes.erase(before).append(token);
  }
  tokens = {repaired_utf8(bytes)};
}

void decode_byte_fallback(Tokens& tokens) {
  Tokens decoded;
  std::string bytes;
  const auto end_run = [&] {
    if (bytes.empty()) return;
    if (repaired_utf8(bytes) == bytes) return decoded.push_back(std::exchange(bytes, {}));
    decoded.insert(decoded.end(), std::exchange(bytes, {}).size(), "\uFFFD");
  };
  for (std::string& token : tokens) {
    std::uint8_t byte = 0;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
      bytes += static_cast<char>(byte);
    } else {
      end_run();
      decoded.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(decoded);
}

auto wordpiece_decoding(const Setting& step) {
  using Cleanup = std::pair<std::string_view, std::string_view>;
  static constexpr auto cleanups = std::to_array<Cleanup>({{" .", "."},
                                                           {" ?", "?"},
                                                           {" !", "!"},
                                                           {" ,", ","},
                                                           {" ' ", "'"},
                                                           {" n't", "n't"},
                                                           {" 'm", "'m"},
                                                           {" do not", " don't"},
                                                           {" 's", "'s"},
                                                           {" 've", "'ve"},
                                                           {" 're", "'re"}});
  return changing_each([prefix = std::string(step["prefix"].text()),
                        cleans = step.flag("cleanup", true)](std::string& token, bool is_first) {
    if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    if (!cleans) return;
    for (const auto& [dirty, clean] : cleanups) {
      if (token.find(dirty) != std::string::npos) boost::replace_all(token, dirty, clean);
    }
  });
}

auto stripping(const Setting& step) {
  return changing_each([content = std::string(step["content"].character()),
                        start = step["start"].count(),
                        stop = step["stop"].count()](std::string& token, bool) {
    std::string_view kept = token;
    for (std::size_t i = 0; i < start && kept.starts_with(content); ++i)
      kept.remove_prefix(content.size());
    for (std::size_t i = 0; i < stop && kept.ends_with(content); ++i)
      kept.remove_suffix(content.size());
    token = std::string(kept);
  });
}

}  // namespace

TokenDecoder::TokenDecoder(const std::optional<Setting>& setting) {
  if (!setting) {
    steps_.emplace_back([](Tokens& tokens) { tokens = {boost::join(tokens, " ")}; });
    return;
  }
  setting->for_each_step("decoders",
                         [&](std::string_view type, const Setting& step) { add(type, step); });
}

void TokenDecoder::add(std::string_view type, const Setting& step) {
  if (type == "ByteLevel") {
    steps_.emplace_back(decode_byte_level);
  } else if (type == "ByteFallback") {
    steps_.emplace_back(decode_byte_fallback);
  } else if (type == "Fuse") {
    steps_.emplace_back([](Tokens& tokens) { tokens = {boost::join(tokens, "")}; });
  } else if (type == "WordPiece") {
    steps_.emplace_back(wordpiece_decoding(step));
  } else if (type == "Strip") {
    steps_.emplace_back(stripping(step));
  } else if (type == "Metaspace") {
    steps_.emplace_back(changing_each(
        [mark = std::string(step["replacement"].character()),
         was_prepended = prepend_scheme(step) != "never"](std::string& token, bool is_first) {
          boost::replace_all(token, mark, is_first && was_prepended ? "" : " ");
        }));
  } else if (type == "Replace") {
    steps_.emplace_back(
        changing_each([matcher = read_matcher(step["pattern"]),
                       content = std::string(step["content"].text())](std::string& token, bool) {
          append_replaced(std::exchange(token, {}), matcher, content, token);
        }));
  } else {
    refuse_component("decoder", type);
  }
}

std::string TokenDecoder::decode(Tokens tokens) const {
  for (const auto& step : steps_) step(tokens);
  return boost::join(tokens, "");
}

}  // namespace hodcart::detail::text
