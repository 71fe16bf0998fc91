#include <fmt/ranges.h>

#include <hodcart/detail/npy_header.hpp>
#include <set>

#include "name_table.hpp"
#include "text.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::size_t npy_length_at = 8;

constexpr NameOf<at::ScalarType> npy_types[]{
    {at::kBool, "b1"},         {at::kByte, "u1"},          {at::kUInt16, "u2"}, {at::kUInt32, "u4"},
    {at::kUInt64, "u8"},       {at::kChar, "i1"},          {at::kShort, "i2"},  {at::kInt, "i4"},
    {at::kLong, "i8"},         {at::kHalf, "f2"},          {at::kFloat, "f4"},  {at::kDouble, "f8"},
    {at::kComplexFloat, "c8"}, {at::kComplexDouble, "c16"}};

/// The few Python literals that NumPy writes.
class NpyText {
 public:
  explicit NpyText(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token))
      fail_damaged("its header is damaged: expected ", token, " at ", quote(rest_.substr(0, 20)));
  }
  std::string_view string() {
    const bool is_double = accept("\"");
    if (!is_double) expect("'");
    const std::string_view mark = is_double ? "\"" : "'";
    const std::string_view text = take(rest_.find(mark));
    expect(mark);
    return text;
  }
  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }
  /// Calls `read_item` for each of the items, which commas separate and may follow.
  void items(std::string_view open, std::string_view close, auto read_item) {
    for (expect(open); !accept(close);) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }
  std::vector<std::int64_t> sizes() {
    std::vector<std::int64_t> all;
    items("(", ")", [&] {
      all.push_back(parse_number<std::int64_t>(take(rest_.find_first_not_of("0123456789"))));
      accept("L");  // Python 2's.
    });
    return all;
  }
  void expect_end() {
    skip_spaces();
    if (!rest_.empty())
      fail_damaged("its header is damaged: it ends in ", quote(rest_.substr(0, 20)));
  }

 private:
  void skip_spaces() { take(rest_.find_first_not_of(" \t\r\n")); }
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

std::string_view kind_of_npy_type(std::string_view code) {
  if (code.starts_with('U') || code.starts_with('S')) return " (text)";
  if (code.starts_with('M') || code.starts_with('m')) return " (dates or durations)";
  return code.starts_with('V') ? " (bare bytes, as NumPy saves bfloat16 and float8)" : "";
}

void read_npy_type(NpyText& text, bool takes_text, NpyHeader& header) {
  if (text.accept("[")) fail_unsupported("it is a structured array, which no tensor can hold");
  const std::string_view type = text.string();
  const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code.starts_with('O'))
    fail_unsupported("it is an array of Python objects, which no tensor can hold");
  if (takes_text && (code.starts_with('U') || code.starts_with('S'))) {
    const std::optional<std::uint32_t> letters = parsed_as<std::uint32_t>(code.substr(1));
    if (!letters) fail_damaged("its header is damaged: it has the type ", quote(type));
    header.letters = *letters;
    header.letter_bytes = code.starts_with('U') ? 4 : 1;
    header.is_big_endian = type.starts_with('>');
    return;
  }
  const std::optional<at::ScalarType> dtype = value_in(npy_types, code);
  if (!dtype) {
    fail_unsupported("its elements are of NumPy's type ", quote(type), kind_of_npy_type(code),
                     ", which no tensor can hold");
  }
  header.dtype = *dtype;
  header.is_big_endian = type.starts_with('>') && c10::elementSize(header.dtype) > 1;
}

std::size_t npy_text_at(std::string_view start) {
  if (start.size() < npy_preamble_bytes || !is_npy(start))
    fail_damaged("it is cut short in its header");
  const int major = static_cast<unsigned char>(start[npy_magic.size()]);
  const int minor = static_cast<unsigned char>(start[npy_magic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail_unsupported("it has version ", major, '.', minor,
                     " of NumPy's format, and not 1.0, 2.0 or 3.0");
  }
  return npy_length_at + (major == 1 ? 2 : 4);
}

}  // namespace

bool is_npy(std::string_view start) { return start.starts_with(npy_magic); }

std::size_t npy_header_bytes(std::string_view start) {
  constexpr std::uint32_t longest = 1 << 20;
  const std::size_t text_at = npy_text_at(start);
  std::uint32_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), text_at - npy_length_at, npy_length_at);
  if (length > longest)
    fail_unsupported("its header claims ", length, " bytes; the limit is 1 MiB");
  return text_at + length;
}

NpyHeader read_npy_header(std::string_view start, bool takes_text) {
  NpyHeader header;
  header.bytes = npy_header_bytes(start);
  if (header.bytes > start.size()) fail_damaged("it is cut short in its header");
  NpyText text(start.substr(0, header.bytes).substr(npy_text_at(start)));
  std::set<std::string_view> keys;
  text.items("{", "}", [&] {
    const std::string_view key = *keys.insert(text.string()).first;
    text.expect(":");
    if (key == "descr") {
      read_npy_type(text, takes_text, header);
    } else if (key == "fortran_order") {
      header.is_fortran_order = text.boolean();
    } else if (key == "shape") {
      header.shape = text.sizes();
    } else {
      fail_damaged("its header is damaged: it has the key ", quote(key));
    }
  });
  text.expect_end();
  if (keys.size() != 3)
    fail_damaged("its header is damaged: it lacks descr, fortran_order or shape");
  return header;
}

bool npy_holds(at::ScalarType dtype) { return !name_in(npy_types, dtype).empty(); }

// Version 1.0 has room for any tensor's shape.
std::string npy_header_for(at::ScalarType dtype, at::IntArrayRef shape, bool is_fortran_order) {
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                                 c10::elementSize(dtype) == 1 ? '|' : '<',
                                 name_in(npy_types, dtype), is_fortran_order ? "True" : "False",
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  if (!shape.empty()) {
    // Programs that append to a file rewrite its slowest size in place.
    constexpr std::size_t room_for_a_size = 21;
    const std::int64_t slowest = is_fortran_order ? shape.back() : shape.front();
    text.append(room_for_a_size - std::to_string(slowest).size(), ' ');
  }
  constexpr std::size_t alignment = 64;
  text.append(alignment - (npy_length_at + 2 + text.size() + 1) % alignment, ' ') += '\n';
  return concat(npy_magic, '\1', '\0', static_cast<char>(text.size() & 0xff),
                static_cast<char>(text.size() >> 8), text);
}

}  // namespace hodcart::detail
