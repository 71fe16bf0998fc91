#include "elements.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/token_view.hpp>

#include "conversion.hpp"

namespace hodcart::detail {
namespace {

constexpr std::int64_t not_looked_up = Labeller::none + 1;

/// Returns the first element from `next` on whose code has no label yet.
std::int64_t copy_known_labels(std::span<const std::int32_t> codes, const std::int64_t* known,
                               std::int64_t next, std::int64_t* labels) {
  for (; next < std::ssize(codes) && known[codes[next]] > not_looked_up; ++next)
    labels[next] = known[codes[next]];
  return next;
}

std::string_view class_name_in(std::string_view text) {
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  return text.empty() || (is_plain(text.front()) && is_plain(text.back())) ? text : trimmed(text);
}

}  // namespace

ElementReader::ElementReader(PartReader& part, const Column& column, const FieldPlan& plan,
                             const FieldPlan::Source& source)
    : column_(column),
      plan_(plan),
      source_(source),
      width_(c10::elementSize(plan.field.dtype)),
      reader_(column.origin == Column::Origin::file ? part.reader_of(column)
                                                    : constant_reader(column)) {}

const ColumnValues& ElementReader::next(std::int64_t rows) {
  values_ = &reader_->next(rows);
  if (values_->rows < 1 || values_->rows > rows) fail_damaged("it has fewer rows than it said");
  faults_ = values_->faults;
  if (plan_.form == FieldPlan::Form::numbers || plan_.form == FieldPlan::Form::stack)
    make_numbers();
  if (!source_.null) blame_nulls();
  std::ranges::stable_sort(faults_, {}, &ElementFault::element);
  return *values_;
}

void ElementReader::blame_nulls() {
  for (std::int64_t i = 0; i < std::ssize(values_->is_null); ++i) {
    if (values_->is_null[i] != 0) faults_.push_back({i, std::string(null_fault)});
  }
}

void ElementReader::make_numbers() {
  const ColumnValues& values = *values_;
  const bool has_numbers =
      values.numbers != nullptr && column_.type.kind == ColumnType::Kind::numbers;
  if (source_.labeller) {
    auto* labels = whole_.resized<std::int64_t>(values.size);
    {
      const auto lock = source_.labeller->lock();
      has_numbers ? label_numbers(labels) : label_texts(labels);
    }
    convert(whole_.data(), at::kLong, {});
    if (!names_nulls()) fill_nulls(values.is_null);
    return;
  }
  if (!has_numbers) {
    numbers_ = converted_.resized<char>(values.size * static_cast<std::int64_t>(width_));
    std::memset(converted_.data(), 0, values.size * width_);
    return fill_nulls(values.is_null);
  }
  const NullFlags* is_null = &values.is_null;
  if (source_.null && at::isFloatingType(values.dtype)) {
    with_nans_ = values.is_null;
    flag_nans({values.numbers, values.dtype, values.size}, with_nans_);
    is_null = &with_nans_;
  }
  if (column_.scale == 1) {
    convert(values.numbers, values.dtype, *is_null);
  } else {
    convert(scaled(*is_null), at::kLong, *is_null);
  }
  fill_nulls(*is_null);
}

const char* ElementReader::scaled(const NullFlags& is_null) {
  auto* times = whole_.resized<std::int64_t>(values_->size);
  TokenView{values_->numbers, values_->dtype}.widen(values_->size, times);
  for (std::int64_t i = 0; i < values_->size; ++i) {
    if (!__builtin_mul_overflow(times[i], column_.scale, &times[i])) continue;
    if (!is_null.empty() && is_null[i] != 0) continue;
    faults_.push_back({i, " has a time that the finer unit of another file cannot hold"});
  }
  return whole_.data();
}

void ElementReader::convert(const char* from, at::ScalarType dtype, const NullFlags& is_null) {
  numbers_ = from;
  const at::ScalarType wanted = plan_.field.dtype;
  if (dtype == wanted) return;
  char* out = converted_.resized<char>(values_->size * static_cast<std::int64_t>(width_));
  numbers_ = out;
  for (const std::int64_t misfit :
       convert_numbers({from, dtype, values_->size}, wanted, plan_.has_given_dtype, out)) {
    if (!is_null.empty() && is_null[misfit] != 0) continue;
    faults_.push_back({misfit, concat(" has a number that ", dtype_name(wanted), " cannot hold")});
  }
}

void ElementReader::fill_nulls(const NullFlags& is_null) {
  if (is_null.empty() || !source_.null) return;
  const std::int64_t size = values_->size;
  with_width(width_, [&]<class Bits>(Bits /*type*/) {
    const auto null = load_at<Bits>(source_.null->data(), 0);
    const char* in = numbers_;
    const std::uint8_t* flags = is_null.data();
    Bits* out = converted_.resized<Bits>(size);  // If it is `in` too, it is large enough.
    for (std::int64_t i = 0; i < size; ++i) {
      const auto own = load_at<Bits>(in, i);
      out[i] = flags[i] != 0 ? null : own;
    }
  });
  numbers_ = converted_.data();
}

std::optional<std::string> ElementReader::null_number() {
  if (!source_.null || !names_nulls()) return source_.null;
  const auto lock = source_.labeller->lock();
  const std::int64_t label = source_.labeller->label(*source_.null);
  std::string bytes(width_, '\0');
  const NumberRun run{reinterpret_cast<const char*>(&label), at::kLong, 1};
  const bool fits = convert_numbers(run, plan_.field.dtype, true, bytes.data()).empty();
  return label != Labeller::none && fits ? std::optional(bytes) : std::nullopt;
}

/// An empty text is a null, but one without a value is still hashed.
std::int64_t ElementReader::label_of_text(std::string_view text) {
  Labeller& labeller = *source_.labeller;
  if (!labeller.is_hash()) text = class_name_in(text);
  if (text.empty() && source_.null) return labeller.label(*source_.null);
  if (!text.empty() || labeller.is_hash()) return labeller.label(text);
  return labeller.is_finding() ? Labeller::none : labeller.label(text);
}

void ElementReader::blame_label(std::int64_t element, std::string_view name) {
  faults_.push_back(
      {element,
       name.empty()
           ? std::string(null_fault)
           : concat(" has ", quote(name),
                    ", which is none of its classes; `unknown` gives such values a label")});
}

void ElementReader::label_texts(std::int64_t* labels) {
  const ColumnValues& values = *values_;
  const bool remembers = !values.codes.empty();
  if (remembers && labels_of_codes_.empty()) {
    labels_of_codes_.resize(values.texts.size(), not_looked_up);
    // In order the names are read faster, but a name that no row has is no class.
    for (std::size_t i = 0; i < values.texts.size() && !source_.labeller->is_finding(); ++i) {
      labels_of_codes_[i] = label_of_text(values.texts[i]);
    }
  }
  std::int64_t label_of_null = source_.null ? not_looked_up : 0;
  const bool has_only_codes = remembers && values.is_null.empty();
  for (std::int64_t i = 0; i < values.size; ++i) {
    if (has_only_codes) i = copy_known_labels(values.codes, labels_of_codes_.data(), i, labels);
    if (i == values.size) break;
    std::int64_t once = not_looked_up;
    const bool is_null = values.has_null_at(i);
    std::int64_t& label = is_null     ? label_of_null
                          : remembers ? labels_of_codes_[values.codes[i]]
                                      : once;
    if (label == not_looked_up) label = label_of_text(is_null ? "" : values.text(i));
    labels[i] = label;
    if (label != Labeller::none) continue;
    labels[i] = 0;
    const std::string_view name = class_name_in(text(i));
    blame_label(i, name.empty() && source_.null ? *source_.null : name);
  }
}

void ElementReader::label_numbers(std::int64_t* labels) {
  const ColumnValues& values = *values_;
  if (column_.scale == 1) {
    TokenView{values.numbers, values.dtype}.widen(values.size, labels);
  } else {
    static_cast<void>(scaled(values.is_null));  // It writes the same memory.
  }
  const std::vector<std::string>& stored_classes = column_.classes;
  std::array<char, 24> digits{};
  for (std::int64_t i = 0; i < values.size; ++i) {
    const std::int64_t number = std::exchange(labels[i], 0);
    std::string_view name;
    if (values.has_null_at(i)) {
      if (!source_.null || !names_nulls()) continue;
      name = *source_.null;
    } else if (!stored_classes.empty() && number < 0) {  // Hugging Face's mark for no label.
      labels[i] = number;
      continue;
    } else if (!stored_classes.empty()) {
      if (number >= std::ssize(stored_classes)) {
        faults_.push_back({i, " has a label that is none of its classes"});
        continue;
      }
      name = stored_classes[number];
    } else {
      char* const first = digits.data();
      char* const last = first + digits.size();
      name = {first, values.dtype == at::kUInt64
                         ? std::to_chars(first, last, static_cast<std::uint64_t>(number)).ptr
                         : std::to_chars(first, last, number).ptr};
    }
    const std::int64_t label = source_.labeller->label(name);
    if (label == Labeller::none) blame_label(i, name);
    if (label != Labeller::none) labels[i] = label;
  }
}

}  // namespace hodcart::detail
