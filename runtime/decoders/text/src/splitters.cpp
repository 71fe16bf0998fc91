#include "splitters.hpp"

#include <map>

#include "scanners.hpp"
#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

/// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Setting& step) {
  const std::map<std::string_view, Behavior> behaviors{
      {"Removed", Behavior::removed},
      {"Isolated", Behavior::isolated},
      {"MergedWithPrevious", Behavior::merged_with_previous},
      {"MergedWithNext", Behavior::merged_with_next},
      {"Contiguous", Behavior::contiguous}};
  const std::string_view name = step.text("behavior", "Isolated");
  if (!behaviors.contains(name)) refuse_component("behavior", name);
  return behaviors.at(name);
}

void extend_last(Pieces& pieces, std::size_t bytes) {
  pieces.back() = {pieces.back().data(), pieces.back().size() + bytes};
}

Splitter::Step splitting(Matcher matcher, Behavior behavior, bool is_inverted = false) {
  return
      [matcher = std::move(matcher), behavior, is_inverted](std::string_view piece, Words& words) {
        words.matches.clear();
        matcher(piece, words.matches);
        bool follows_delimiter = false;
        const auto add = [&](std::string_view part, bool is_delimiter) {
          if (part.empty() || (is_delimiter && behavior == Behavior::removed)) return;
          const Behavior joining = is_delimiter == follows_delimiter ? Behavior::contiguous
                                   : is_delimiter ? Behavior::merged_with_previous
                                                  : Behavior::merged_with_next;
          behavior == joining&& part.data() != piece.data() ? extend_last(words.next, part.size())
                                                            : words.next.push_back(part);
          follows_delimiter = is_delimiter;
        };
        const char* done = piece.data();
        for (const std::string_view match : words.matches) {
          add({done, match.data()}, is_inverted);
          add(match, !is_inverted);
          done = match.data() + match.size();
        }
        add({done, piece.data() + piece.size()}, is_inverted);
      };
}

Splitter::Step keeping_matches(Matcher matcher) {
  return [matcher = std::move(matcher)](std::string_view piece, Words& words) {
    matcher(piece, words.next);
  };
}

/// Each run of word characters, and each run of others, without the white space.
void find_word_runs(std::string_view text, Pieces& runs) {
  const Unicode& unicode = Unicode::table();
  std::uint32_t previous = white_space;
  for_each_character(text, [&](char32_t code, std::string_view bytes) {
    const std::uint32_t sort = unicode.properties(code) & (white_space | word_character);
    const bool goes_on = std::exchange(previous, sort) == sort;
    if (sort != white_space) goes_on ? extend_last(runs, bytes.size()) : runs.push_back(bytes);
  });
}

/// Each sign of punctuation, and each run of others, without the white space.
void find_bert_words(std::string_view text, Pieces& words) {
  const Unicode& unicode = Unicode::table();
  const char* start = text.data();
  for_each_character(text, [&](char32_t code, std::string_view bytes) {
    if (!unicode.has(code, white_space | punctuation)) return;
    if (start < bytes.data()) words.emplace_back(start, bytes.data());
    if (unicode.has(code, punctuation)) words.push_back(bytes);
    start = bytes.data() + bytes.size();
  });
  if (start < text.data() + text.size()) words.emplace_back(start, text.data() + text.size());
}

}  // namespace

std::string_view Words::keep(std::string text) {
  const std::string& kept = rewritten.emplace_back(std::move(text.append(readable, '\0')));
  return {kept.data(), kept.size() - readable};
}

std::string_view prepend_scheme(const Setting& metaspace) {
  if (!metaspace.flag("add_prefix_space", true)) return "never";
  const std::string_view scheme = metaspace.text("prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    refuse_component("prepend_scheme", scheme);
  return scheme;
}

Splitter::Splitter(const std::optional<Setting>& setting) {
  if (!setting) return;
  setting->for_each_step("pretokenizers",
                         [&](std::string_view type, const Setting& step) { add(type, step); });
}

void Splitter::add(std::string_view type, const Setting& step) {
  if (is_byte_level_)
    fail_unsupported("the pre-tokenizer ", quote(type), " is not supported after \"ByteLevel\"");
  if (type == "ByteLevel") {
    is_byte_level_ = true;
    if (step.flag("add_prefix_space", true)) {
      steps_.emplace_back([](std::string_view piece, Words& words) {
        words.next.push_back(piece.starts_with(' ') ? piece : words.keep(" " + std::string(piece)));
      });
    }
    if (step.flag("use_regex", true)) steps_.push_back(keeping_matches(scanner_for(gpt2_pattern)));
  } else if (type == "Split") {
    add_split(step);
  } else if (type == "Metaspace") {
    add_metaspace(step);
  } else if (type == "Digits") {
    const bool is_single = step.flag("individual_digits", false);
    steps_.push_back(splitting(property_matcher(numeric),
                               is_single ? Behavior::isolated : Behavior::contiguous));
  } else if (type == "Punctuation") {
    steps_.push_back(splitting(property_matcher(punctuation), read_behavior(step)));
  } else if (type == "WhitespaceSplit") {
    steps_.push_back(splitting(property_matcher(white_space), Behavior::removed));
  } else if (type == "Whitespace") {
    steps_.push_back(keeping_matches(find_word_runs));
  } else if (type == "BertPreTokenizer") {
    steps_.push_back(keeping_matches(find_bert_words));
  } else {
    refuse_component("pre-tokenizer", type);
  }
}

void Splitter::add_split(const Setting& step) {
  const Behavior behavior = read_behavior(step);
  const bool is_inverted = step.flag("invert", false);
  Matcher scanner = scanner_for(step["pattern"].text("Regex", ""));
  if (scanner && (behavior == Behavior::isolated || (behavior == Behavior::removed && is_inverted)))
    return steps_.push_back(keeping_matches(std::move(scanner)));
  steps_.push_back(splitting(read_matcher(step["pattern"]), behavior, is_inverted));
}

void Splitter::add_metaspace(const Setting& step) {
  const std::string mark(step["replacement"].character());
  const bool always = prepend_scheme(step) == "always";
  const bool at_first = prepend_scheme(step) == "first";
  marks_first_ = marks_first_ || at_first;
  steps_.emplace_back([mark, always, at_first, spaces = literal_matcher(" ")](
                          std::string_view piece, Words& words) {
    const bool is_first = piece.data() == words.text_start;
    const bool has_mark = piece.starts_with(' ') || piece.starts_with(mark);
    std::string marked = (always || (at_first && is_first)) && !has_mark ? mark : "";
    append_replaced(piece, spaces, mark, marked);
    words.next.push_back(words.keep(std::move(marked)));
    if (is_first) words.text_start = words.next.back().data();
  });
  if (step.flag("split", true))
    steps_.push_back(splitting(literal_matcher(mark), Behavior::merged_with_next));
}

void Splitter::split(std::string_view text, bool is_first, Words& words) const {
  words.rewritten.clear();
  words.pieces.clear();
  if (text.empty()) return;
  words.copy.assign(text).append(Words::readable, '\0');
  words.pieces.emplace_back(words.copy.data(), text.size());
  words.text_start = is_first ? words.copy.data() : nullptr;
  for (const Step& step : steps_) {
    words.next.clear();
    for (const std::string_view piece : words.pieces) step(piece, words);
    std::swap(words.pieces, words.next);
  }
}

}  // namespace hodcart::detail::text
