#include "matchers.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <memory>

#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

/// Rewrites a pattern for PCRE2. Classes of characters become the ranges of our own table.
class PatternRewriter {
 public:
  explicit PatternRewriter(std::string_view pattern) : pattern_(pattern), rest_(pattern) {
    while (!rest_.empty()) depth_ > 0 ? rewrite_in_class() : rewrite_outside();
  }

  [[nodiscard]] const std::string& result() const { return out_; }
  [[noreturn]] void refuse(std::string_view what) const {
    fail_unsupported("the pattern ", quote(pattern_), " is not supported: ", what);
  }

 private:
  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }
  std::string_view take_bytes(std::size_t count) {
    if (count > rest_.size()) refuse("it ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  void refuse_any(std::initializer_list<std::string_view> starts) const {
    for (const std::string_view start : starts) {
      if (rest_.starts_with(start)) refuse(concat("it has ", quote(start)));
    }
  }

  void rewrite_outside() {
    constexpr std::array<std::string_view, 7> groups{"(?:",  "(?i:", "(?=", "(?!",
                                                     "(?<=", "(?<!", "(?>"};
    refuse_any({"}+", "{,", "(*"});
    if (rest_.starts_with("(?") &&
        std::ranges::none_of(groups, [&](auto group) { return rest_.starts_with(group); })) {
      refuse_any({rest_.substr(0, 3)});
    }
    if (take("\\")) return rewrite_escape();
    if (rest_.front() == '[') depth_ = 1;
    out_ += take_bytes(1);
  }

  // A class inside another is their union, which PCRE2 writes without the inner brackets.
  void rewrite_in_class() {
    refuse_any({"&&", "[^", "[:"});
    if (take("\\")) return rewrite_escape();
    if (take("[")) {
      ++depth_;
    } else if (take("]")) {
      if (--depth_ == 0) out_ += ']';
    } else {
      out_ += take_bytes(1);
    }
  }

  void rewrite_escape() {
    const char letter = take_bytes(1)[0];
    const bool is_negated = letter >= 'A' && letter <= 'Z';
    if (letter == 's' || letter == 'S') {
      add_ranges(is_negated, [](std::uint32_t bits) { return (bits & white_space) != 0; });
    } else if (letter == 'd' || letter == 'D') {
      add_category("Nd", is_negated);
    } else if ((letter == 'p' || letter == 'P') && take("{")) {
      const std::string_view name = take_bytes(rest_.find('}'));
      take("}");
      add_category(name, is_negated);
    } else if (letter == 'u') {
      out_ += concat("\\x{", take_bytes(4), "}");
    } else if (letter == 'x' && rest_.starts_with('{')) {
      out_ += concat("\\x", take_bytes(rest_.find('}')), "}");
      take("}");
    } else if (std::isalnum(static_cast<std::uint8_t>(letter)) == 0 ||
               std::string_view("fnrtAz").find(letter) != std::string_view::npos) {
      out_ += {'\\', letter};
    } else {
      refuse(concat("it has \\", letter));
    }
  }

  void add_category(std::string_view name, bool is_negated) {
    const auto is_part = [&](std::string_view category) { return category.starts_with(name); };
    if (name.empty() || std::ranges::none_of(category_names, is_part))
      refuse(concat("it has the class ", quote(name)));
    add_ranges(is_negated, [&](std::uint32_t bits) {
      return is_part(category_names.at(bits & category_bits));
    });
  }

  template <class Test>
  void add_ranges(bool is_negated, Test test) {
    constexpr std::size_t longest = 1U << 20U;
    if (out_.size() > longest) refuse("it is too large");
    const auto is_in = [&](const CharacterRun& run) { return test(run.properties) != is_negated; };
    const std::vector<CharacterRun>& runs = Unicode::table().runs();
    if (depth_ == 0) out_ += '[';
    for (auto run = std::ranges::find_if(runs, is_in); run != runs.end();) {
      const auto end = std::find_if_not(run, runs.end(), is_in);
      std::uint32_t first = run->first;
      std::uint32_t last = end == runs.end() ? 0x10FFFF : end->first - 1;
      if (first >= 0xD800 && first < 0xE000) first = 0xE000;  // PCRE2 refuses surrogates.
      if (last >= 0xD800 && last < 0xE000) last = 0xD7FF;
      if (first <= last) out_ += fmt::format("\\x{{{:x}}}-\\x{{{:x}}}", first, last);
      run = std::find_if(end, runs.end(), is_in);
    }
    if (depth_ == 0) out_ += ']';
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string out_;
  int depth_ = 0;  // Of classes.
};

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

void find_matches(const pcre2_code& code, std::string_view text, Pieces& matches) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> found(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!found || !context) throw std::bad_alloc();
  // The default limit is for short texts. This one still stops a pattern that runs away.
  pcre2_set_match_limit(context.get(),
                        std::min<std::uint64_t>(1'000'000 + 64 * text.size(), UINT32_MAX));
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(found.get());
  for (std::size_t start = 0; start < text.size(); start = ends[1]) {
    const int result = pcre2_match(&code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                   start, PCRE2_NO_UTF_CHECK, found.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result < 0) fail_unsupported("the tokenizer's pattern fails: ", pcre_message(result));
    matches.push_back(text.substr(ends[0], ends[1] - ends[0]));
  }
}

}  // namespace

Matcher literal_matcher(std::string literal) {
  if (literal.empty()) fail_unsupported("a pattern is empty");
  return [literal = std::move(literal)](std::string_view text, Pieces& matches) {
    for (std::size_t offset = 0; (offset = text.find(literal, offset)) != std::string_view::npos;
         offset += literal.size()) {
      matches.push_back(text.substr(offset, literal.size()));
    }
  };
}

Matcher property_matcher(std::uint32_t any_of) {
  return [any_of, &unicode = Unicode::table()](std::string_view text, Pieces& matches) {
    for_each_character(text, [&](char32_t code, std::string_view bytes) {
      if (unicode.has(code, any_of)) matches.push_back(bytes);
    });
  };
}

Matcher regex_matcher(std::string_view pattern) {
  const PatternRewriter rewriter(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(rewriter.result().data()),
                    rewriter.result().size(), PCRE2_UTF | PCRE2_MULTILINE, &error, &offset,
                    nullptr),
      pcre2_code_free);
  if (!code) rewriter.refuse(pcre_message(error));
  std::uint32_t matches_nothing = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matches_nothing);
  if (matches_nothing != 0) rewriter.refuse("it can match an empty text");
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where it fails, PCRE2 interprets.
  return [code](std::string_view text, Pieces& matches) { find_matches(*code, text, matches); };
}

Matcher read_matcher(const Setting& pattern) {
  if (const auto literal = pattern.find("String"))
    return literal_matcher(std::string(literal->text()));
  return regex_matcher(pattern["Regex"].text());
}

void append_replaced(std::string_view text, const Matcher& matcher, std::string_view replacement,
                     std::string& out) {
  Pieces matches;
  matcher(text, matches);
  const char* copied = text.data();
  for (const std::string_view match : matches) {
    out.append(copied, match.data() - copied).append(replacement);
    copied = match.data() + match.size();
  }
  out.append(copied, text.data() + text.size() - copied);
}

}  // namespace hodcart::detail::text
