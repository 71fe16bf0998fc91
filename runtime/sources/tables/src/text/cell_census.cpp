#include "cell_census.hpp"

#include <bit>
#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {
namespace {

constexpr std::array value_kinds{CellKind::number,    CellKind::truth, CellKind::like_number,
                                 CellKind::like_null, CellKind::code,  CellKind::word};

}  // namespace

void CellCensus::Sighting::note(std::string_view cell, LineOf line_of) {
  if (line != 0) return;
  line = line_of();
  text = bare(cell).substr(0, 100);
}

void CellCensus::Sighting::merge(const Sighting& later, const File* own_file,
                                 std::int64_t own_turn) {
  if (line != 0 || later.line == 0) return;
  *this = later;
  turn = own_turn;
  if (file == nullptr) file = own_file;
}

template <class... Parts>
void CellCensus::Sighting::refuse(const Parts&... parts) const {
  if (file == nullptr) fail("line ", line, ": ", parts...);
  refuse_file(*file, ErrorKind::argument, "line ", line, ": ", parts...);
}

void CellCensus::add(CellKind kind, std::string_view cell, std::string_view plain, LineOf line) {
  Tally& tally = kinds_[static_cast<int>(kind)];
  ++tally.count;
  tally.first.note(cell, line);
  if (kind == CellKind::number) add_number(plain, line);
}

void CellCensus::add_number(std::string_view plain, LineOf line) {
  const bool is_negative = plain.starts_with('-');
  const std::string_view digits = plain.substr(is_negative ? 1 : 0);
  if (!std::ranges::all_of(digits, [](char letter) { return letter >= '0' && letter <= '9'; })) {
    has_fraction_ = true;
    return;
  }
  if (is_negative) first_negative_.note(plain, line);
  if (digits.size() <= std::numeric_limits<double>::digits10) return;

  const std::optional<std::uint64_t> size = parsed_as<std::uint64_t>(digits);
  const std::uint64_t largest_signed = (std::uint64_t{1} << 63) - (is_negative ? 0 : 1);
  exceeds_uint64_ = exceeds_uint64_ || !size;
  exceeds_int64_ = exceeds_int64_ || !size || *size > largest_signed;
  const int bits = size ? 64 - std::countl_zero(*size) - std::countr_zero(*size) : 64;
  if (bits > std::numeric_limits<double>::digits) first_beyond_float64_.note(plain, line);
}

void CellCensus::merge(const CellCensus& later, const File* file) {
  ++merges_;
  for (std::size_t kind = 0; kind < kinds_.size(); ++kind) {
    kinds_[kind].count += later.kinds_[kind].count;
    kinds_[kind].first.merge(later.kinds_[kind].first, file, merges_);
  }
  has_fraction_ = has_fraction_ || later.has_fraction_;
  exceeds_int64_ = exceeds_int64_ || later.exceeds_int64_;
  exceeds_uint64_ = exceeds_uint64_ || later.exceeds_uint64_;
  first_negative_.merge(later.first_negative_, file, merges_);
  first_beyond_float64_.merge(later.first_beyond_float64_, file, merges_);
}

std::int64_t CellCensus::values() const {
  std::int64_t count = 0;
  for (const CellKind kind : value_kinds) count += of(kind);
  return count;
}

ColumnType CellCensus::number_type(const std::string& column, const ColumnUse& use) const {
  const bool needs_fractions = has_fraction_ || of(CellKind::nan) > 0 || exceeds_uint64_ ||
                               (exceeds_int64_ && has_negative());
  if (!needs_fractions)
    return {ColumnType::Kind::numbers, exceeds_int64_ ? at::kUInt64 : at::kLong};
  if (first_beyond_float64_.line != 0 && !use.may_round) {
    first_beyond_float64_.refuse(
        "the column ", quote(column), " needs float64, but ", quote(first_beyond_float64_.text),
        " is not exact in that; list the column in `text`, or in `dtypes` to round it");
  }
  return {ColumnType::Kind::numbers, at::kDouble};
}

void CellCensus::refuse_formatted(const std::string& column, const CellFormat& format) const {
  const Sighting& odd = first(CellKind::like_number);
  const std::string_view text = odd.text;
  const auto has = [&](char letter) { return text.find(letter) != text.npos; };
  std::string ways;
  if (format.decimal_point() == '.' && has(',') && text.rfind(',') == text.find_last_of(",.") &&
      text.find(',') == text.rfind(',')) {
    ways += "if that is a decimal comma, set decimal_point = ','; ";
  }
  if (text.find_first_of(format.decimal_point() == '.' ? ",' " : ".' ") != text.npos ||
      text.find('.') != text.rfind('.')) {
    ways += "`thousands` names a separator of thousands; ";
  }
  if (text.find_first_not_of("0123456789+-,.' ") != text.npos) {
    ways += "`units` lists signs to pass over, such as \"$\" or \"%\"; ";
  }
  odd.refuse("the column ", quote(column), " holds numbers, but ", quote(text),
             " is not a plain one; ", ways, "or list the column in `text`");
}

const CellCensus::Sighting& CellCensus::first_odd(CellKind usual) const {
  const Sighting* odd = nullptr;
  for (const CellKind kind : value_kinds) {
    const Sighting& own = first(kind);
    if (kind == usual || own.line == 0) continue;
    if (odd == nullptr || std::pair(own.turn, own.line) < std::pair(odd->turn, odd->line))
      odd = &own;
  }
  return odd != nullptr ? *odd : first(usual);
}

ColumnType CellCensus::type(const std::string& column, const ColumnUse& use,
                            const CellFormat& format) const {
  using enum CellKind;
  ColumnType text{ColumnType::Kind::text, at::kByte};
  if (use.is_read_as_text()) return text;
  const std::int64_t all = values();
  if (all == 0 && of(nan) == 0)
    return of(mark) > 0 && !use.is_used_as_number() ? text : ColumnType();

  const bool are_numbers = of(number) + of(like_number) >= of(truth);
  const std::int64_t usual = are_numbers ? of(number) : of(truth);
  const auto usual_type = [&] {
    return are_numbers ? number_type(column, use)
                       : ColumnType{ColumnType::Kind::numbers, at::kBool};
  };
  const std::int64_t odd = all - usual;
  if (odd == 0) return usual_type();
  const bool has_words = of(code) + of(word) > 0;
  if (of(like_number) > 0 && 2 * (of(number) + of(like_number)) >= all &&
      (of(code) == 0 || use.is_used_as_number()) && (of(word) <= 1 || use.is_used_as_number())) {
    refuse_formatted(column, format);
  }

  // Each odd cell that is let through makes its row a bad example.
  const bool are_most_usual =
      2 * usual >= all + (has_words && !use.is_used_as_number() ? of(mark) : 0);
  const bool is_one_slip = odd == 1 && usual >= 2 && of(code) == 0 && are_most_usual;
  if (is_one_slip) return usual_type();
  const Sighting& sighting = first_odd(are_numbers ? number : truth);
  const std::string_view what = are_numbers ? "numbers" : "true and false";
  if (odd == of(like_null) && usual > 0) {
    sighting.refuse("the column ", quote(column), " holds ", what, ", and also ",
                    quote(sighting.text),
                    "; list that in `missing` if it is a null, or else the column in `text`");
  }
  if (!use.is_used_as_number()) return text;
  if (are_most_usual) return usual_type();
  if (usual == 0) return text;  // The plan then says what the options lack.
  sighting.refuse("the column ", quote(column), " is used as ", what,
                  ", but most of it is not, such as ", quote(sighting.text),
                  "; give it `classes` or a `hash`, or list nulls in `missing`");
}

}  // namespace hodcart::detail
