#include <hodcart/detail/npy_header.hpp>
#include <map>
#include <set>

#include "text.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// The few Python literals that NumPy writes.
class NpyText {
 public:
  explicit NpyText(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token))
      fail("its header is damaged: expected ", token, " at ", quote(rest_.substr(0, 20)));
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
  std::vector<std::int64_t> sizes() {
    std::vector<std::int64_t> all;
    for (expect("("); !accept(")"); accept(",")) {
      all.push_back(parse_number<std::int64_t>(take(rest_.find_first_not_of("0123456789"))));
      accept("L");  // Python 2's.
    }
    return all;
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

void read_npy_type(NpyText& text, NpyHeader& header) {
  static const std::map<std::string_view, at::ScalarType> dtypes{
      {"b1", at::kBool},         {"u1", at::kByte},          {"u2", at::kUInt16},
      {"u4", at::kUInt32},       {"u8", at::kUInt64},        {"i1", at::kChar},
      {"i2", at::kShort},        {"i4", at::kInt},           {"i8", at::kLong},
      {"f2", at::kHalf},         {"f4", at::kFloat},         {"f8", at::kDouble},
      {"c8", at::kComplexFloat}, {"c16", at::kComplexDouble}};
  if (text.accept("[")) fail("it is a structured array, which no tensor can hold");
  const std::string_view type = text.string();
  const std::string_view code = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
  if (code.starts_with('O')) fail("it is an array of Python objects, which no tensor can hold");
  const auto found = dtypes.find(code);
  if (found == dtypes.end())
    fail("its elements are of NumPy's type ", quote(type), ", which no tensor can hold");
  header.dtype = found->second;
  header.is_big_endian = type.starts_with('>') && c10::elementSize(header.dtype) > 1;
}

}  // namespace

bool is_npy(std::string_view start) { return start.starts_with(npy_magic); }

NpyHeader read_npy_header(std::string_view start) {
  constexpr std::size_t length_at = 8;
  constexpr std::uint32_t longest = 1 << 20;
  if (start.size() < length_at + 4 || !is_npy(start)) fail("it is cut short in its header");
  const int version = static_cast<unsigned char>(start[npy_magic.size()]);
  if (version < 1 || version > 3)
    fail("it has version ", version, " of NumPy's format, and not 1, 2 or 3");
  const std::size_t text_at = length_at + (version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), text_at - length_at, length_at);
  if (length > longest) fail("its header claims ", length, " bytes; the limit is 1 MiB");
  if (length > start.size() - text_at) fail("it is cut short in its header");

  NpyHeader header;
  header.bytes = text_at + length;
  NpyText text(start.substr(text_at, length));
  std::set<std::string_view> keys;
  for (text.expect("{"); !text.accept("}"); text.accept(",")) {
    const std::string_view key = *keys.insert(text.string()).first;
    text.expect(":");
    if (key == "descr") {
      read_npy_type(text, header);
    } else if (key == "fortran_order") {
      header.is_fortran_order = text.boolean();
    } else if (key == "shape") {
      header.shape = text.sizes();
    } else {
      fail("its header is damaged: it has the key ", quote(key));
    }
  }
  if (keys.size() != 3) fail("its header is damaged: it lacks descr, fortran_order or shape");
  return header;
}

}  // namespace hodcart::detail
