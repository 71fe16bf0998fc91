#include "normalizers.hpp"

#include <algorithm>
#include <map>

#include "matchers.hpp"
#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

/// A step that copies the text, but has `write` replace each character that `differs`.
template <class Differs, class Write>
auto rewriting(Differs differs, Write write) {
  return [differs, write](std::string_view text, std::string& out) {
    const Unicode& unicode = Unicode::table();
    const char* copied = text.data();
    for_each_character(text, [&](char32_t code, std::string_view bytes) {
      if (!differs(code, unicode.properties(code))) return;
      out.append(copied, bytes.data() - copied);
      write(code, out);
      copied = bytes.data() + bytes.size();
    });
    out.append(copied, text.data() + text.size() - copied);
  };
}

auto having(std::uint32_t any_of) {
  return [any_of](char32_t, std::uint32_t properties) { return (properties & any_of) != 0; };
}

auto removing(Property property) {
  return rewriting(having(property), [](char32_t, std::string&) {});
}

auto normalizing(Property form) {
  return [form](std::string_view text, std::string& out) { append_normalized(text, form, out); };
}

auto lowercasing() {
  return rewriting(having(has_lowercase), [](char32_t code, std::string& out) {
    if (code < 0x80) return out.push_back(static_cast<char>(code + ('a' - 'A')));
    append_character(code + Unicode::table().run_of(code).to_lowercase, out);
    if (code == U'\u0130') out += "\u0307";  // No other becomes two characters.
  });
}

bool is_chinese(char32_t code) {
  const auto is_in = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  return code >= 0x3400 &&
         (is_in(0x4E00, 0x9FFF) || is_in(0x3400, 0x4DBF) || is_in(0xF900, 0xFAFF) ||
          is_in(0x20000, 0x2A6DF) || is_in(0x2A700, 0x2B81F) || is_in(0x2B920, 0x2CEAF) ||
          is_in(0x2F800, 0x2FA1F));
}

}  // namespace

Normalizer::Normalizer(const std::optional<Setting>& setting) {
  if (!setting) return;
  setting->for_each_step("normalizers",
                         [&](std::string_view type, const Setting& step) { add(type, step); });
}

void Normalizer::add(std::string_view type, const Setting& step) {
  const std::map<std::string_view, Property> forms{{"NFC", changes_in_nfc},
                                                   {"NFD", changes_in_nfd},
                                                   {"NFKC", changes_in_nfkc},
                                                   {"NFKD", changes_in_nfkd}};
  if (!forms.contains(type) && type != "Lowercase" && type != "Prepend") may_remove_ = true;
  if (forms.contains(type)) {
    steps_.emplace_back(normalizing(forms.at(type)));
  } else if (type == "Lowercase") {
    steps_.emplace_back(lowercasing());
  } else if (type == "StripAccents") {
    steps_.emplace_back(removing(combining_mark));
  } else if (type == "BertNormalizer") {
    add_bert(step);
  } else if (type == "Strip") {
    steps_.emplace_back(
        [left = step.flag("strip_left", true), right = step.flag("strip_right", true)](
            std::string_view text, std::string& out) {
          if (left) text = without_leading(text, is_white_space);
          out = right ? without_trailing(text, is_white_space) : text;
        });
  } else if (type == "Prepend") {
    steps_.emplace_back(
        [start = std::string(step["prepend"].text())](std::string_view text, std::string& out) {
          if (!text.empty()) out.append(start).append(text);
        });
  } else if (type == "Replace") {
    steps_.emplace_back(
        [matcher = read_matcher(step["pattern"]), content = std::string(step["content"].text())](
            std::string_view text, std::string& out) {
          append_replaced(text, matcher, content, out);
        });
  } else {
    refuse_component("normalizer", type);
  }
}

void Normalizer::add_bert(const Setting& step) {
  if (step.flag("clean_text", true)) {
    steps_.emplace_back(rewriting(
        [](char32_t code, std::uint32_t properties) {
          return code != ' ' && (properties & (bert_control | white_space)) != 0;
        },
        [](char32_t code, std::string& out) {
          if (!Unicode::table().has(code, bert_control)) out += ' ';
        }));
  }
  if (step.flag("handle_chinese_chars", true)) {
    steps_.emplace_back(rewriting([](char32_t code, std::uint32_t) { return is_chinese(code); },
                                  [](char32_t code, std::string& out) {
                                    append_character(code, out += ' ');
                                    out += ' ';
                                  }));
  }
  const bool lowers = step.flag("lowercase", true);
  if (step.flag("strip_accents", lowers)) {
    steps_.emplace_back(normalizing(changes_in_nfd));
    steps_.emplace_back(removing(bert_accent));
  }
  if (lowers) steps_.emplace_back(lowercasing());
}

std::string_view Normalizer::apply(std::string_view text,
                                   std::array<std::string, 2>& buffers) const {
  // Steps that each double a text would otherwise take all memory.
  constexpr std::size_t most_growth = 64;
  const std::size_t most = most_growth * (text.size() + 1024);
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    std::string& out = buffers[i % 2];
    out.clear();
    steps_[i](text, out);
    if (out.size() > most)
      fail_unsupported("the normalizer makes a text over ", most_growth, " times as long");
    text = out;
  }
  return text;
}

}  // namespace hodcart::detail::text
