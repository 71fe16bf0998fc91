#include <hodcart/detail/schema.hpp>

#include <ATen/ops/scalar_tensor.h>

#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Field& field, const Parts&... parts) {
  fail("field ", quote(field.name), ' ', parts...);
}

// libtorch refuses some numbers that a dtype cannot hold, and wraps or cuts others.
bool holds_padding(const Field& field) {
  if (field.padding == 0) return true;
  try {
    const auto stored = at::scalar_tensor(field.padding, field.dtype).item();
    return !at::isIntegralType(field.dtype, true) || stored.toDouble() == field.padding;
  } catch (const c10::Error&) {
    return false;
  } catch (const std::runtime_error&) {
    return false;
  }
}

CheckedField checked(Field given) {
  CheckedField field{std::move(given)};
  if (field.name.empty()) fail("a field has no name");
  if (field.dtype < at::kByte || field.dtype >= at::ScalarType::Undefined ||
      at::isQIntType(field.dtype)) {
    refuse(field, "needs a dtype that is defined and not quantized");
  }
  const at::IntArrayRef shape = field.shape;
  const bool varies = field.extent != Extent::fixed;
  if (varies && shape.empty()) refuse(field, "varies in length, so it needs at least one size");
  if (field.channels_last && (varies || shape.size() != 3)) {
    refuse(field, "has shape ", shape, ", but channels_last needs a fixed [C, H, W]");
  }
  if (field.padding_range && (field.extent != Extent::padded || field.dtype != at::kFloat))
    refuse(field, "has a padding_range, which is for padded float32");
  if (field.extent == Extent::padded) {
    if (!holds_padding(field)) {
      refuse(field, "has the padding ", field.padding, ", which ", dtype_name(field.dtype),
             " cannot hold");
    }
    field.length_dim = (std::ranges::find(shape, -1) - shape.begin()) % shape.size();
  }

  auto bytes = static_cast<std::int64_t>(c10::elementSize(field.dtype));
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] < (varies ? -1 : 0)) {
      refuse(field, "has shape ", shape, ", but size ", dim, " cannot be negative");
    }
    if (!field.varies(dim) && __builtin_mul_overflow(bytes, shape[dim], &bytes)) {
      refuse(field, "has shape ", shape, ", and a batch of it would pass 2^63 bytes");
    }
  }
  field.width = c10::elementSize(field.dtype);
  field.unit_bytes = bytes;
  if (field.is_text_list && !field.is_text()) {
    refuse(field, "is a list of text, so it must be ragged uint8; make it with text_list_field");
  }
  const auto later_sizes = shape.slice(std::min(field.length_dim + 1, shape.size()));
  if (varies && std::ranges::count(later_sizes, -1) == 0) {
    field.longest = std::numeric_limits<std::int64_t>::max() / std::max<std::int64_t>(bytes, 1);
    if (shape[field.length_dim] >= 0)
      field.longest = std::min(field.longest, shape[field.length_dim]);
  }
  return field;
}

}  // namespace

bool CheckedField::allows(at::IntArrayRef sizes, std::string* why) const {
  bool fits = sizes.size() == shape.size();
  auto bytes = static_cast<std::int64_t>(c10::elementSize(dtype));
  for (std::size_t dim = 0; fits && dim < sizes.size(); ++dim) {
    fits = sizes[dim] >= 0 && (varies(dim) || sizes[dim] == shape[dim]) &&
           !__builtin_mul_overflow(bytes, sizes[dim], &bytes);
  }
  const bool is_too_long = fits && extent != Extent::fixed && shape[length_dim] != -1 &&
                           sizes[length_dim] > shape[length_dim];
  if (why != nullptr && is_too_long) {
    *why = concat("a row of field ", quote(name), " has length ", sizes[length_dim],
                  ", but its maximum is ", shape[length_dim]);
  } else if (why != nullptr && !fits) {
    *why = concat("field ", quote(name), " has shape ", at::IntArrayRef(shape),
                  ", so a row of it cannot have the sizes ", sizes);
  }
  return fits && !is_too_long;
}

Schema::Schema(std::vector<Field> fields) {
  fields_.reserve(fields.size());  // The map points into them.
  for (Field& given : fields) {
    const CheckedField& field = fields_.emplace_back(checked(std::move(given)));
    if (!field_indices_.emplace(field.name, field_indices_.size()).second)
      refuse(field, "is named twice");
    names_.emplace_back(field.name);
    is_all_fixed_ = is_all_fixed_ && field.extent == Extent::fixed;
  }
  const auto precedence = [](const CheckedField& field) {
    if (field.extent == Extent::fixed) return 0;
    if (field.extent == Extent::padded) return 3;
    return field.is_text() ? 1 : 2;
  };
  int highest = 1;
  for (const CheckedField& field : fields_) highest = std::max(highest, precedence(field));
  for (std::size_t i = 0; i < size(); ++i) {
    if (precedence(fields_[i]) == highest) measured_.push_back(i);
  }
}

std::optional<std::size_t> Schema::find(std::string_view name) const {
  const auto found = field_indices_.find(name);
  return found == field_indices_.end() ? std::nullopt : std::optional(found->second);
}

void Schema::refuse_number(std::size_t field) const {
  fail("there is no field ", static_cast<std::int64_t>(field), ": the dataset has ", size(),
       ", counted from 0");
}

std::size_t Schema::index_of(std::string_view name) const {
  if (const auto field_index = find(name)) return *field_index;
  std::string known;
  for (const Field& field : fields_) known += (known.empty() ? "" : ", ") + quote(field.name);
  fail("there is no field ", quote(name), "; the dataset has ", known.empty() ? "none" : known);
}

std::size_t Schema::bytes_of(std::size_t field, std::int64_t rows) const {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(fields_[field].unit_bytes, rows, &bytes)) {
    refuse(fields_[field], "has shape ", at::IntArrayRef(fields_[field].shape),
           ", and a batch of it would pass 2^63 bytes");
  }
  return bytes;
}

std::string describe(const Field& field) {
  const std::string extent =
      field.extent == Extent::padded
          ? concat(", padded with ", field.padding,
                   field.padding_range ? concat(" or its highest less ", *field.padding_range) : "")
      : field.is_text_list             ? ", a list of text"
      : field.extent == Extent::ragged ? ", ragged"
      : field.channels_last            ? ", channels last"
                                       : "";
  return concat(quote(field.name), " (", dtype_name(field.dtype), ' ', at::IntArrayRef(field.shape),
                extent, ')');
}

}  // namespace hodcart::detail
