#include "column.hpp"

#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

at::DimVector ColumnType::sizes_of(at::IntArrayRef lengths) const {
  at::DimVector sizes(lengths);
  if (permutation.empty()) return sizes;
  sizes.pop_back();
  for (const std::int64_t dim : permutation) sizes.push_back(stored_shape.at(dim));
  return sizes;
}

std::string describe(const ColumnType& type) {
  std::string text;
  if (!type.permutation.empty()) {
    text = concat("tensors of ", at::IntArrayRef(type.stored_shape), " in the order ",
                  at::IntArrayRef(type.permutation), ", as ");
  }
  for (const std::int64_t size : type.shape) {
    text += size < 0 ? "lists of " : concat("lists of ", size, ' ');
  }
  if (!type.name.empty()) return text + printable(type.name);
  if (type.kind == ColumnType::Kind::numbers) return text + dtype_name(type.dtype);
  return text + (type.kind == ColumnType::Kind::text ? "text" : "nulls");
}

at::ScalarType common_dtype(at::ScalarType a, at::ScalarType b) {
  if (a == b) return a;
  const auto as_signed = [](at::ScalarType dtype) {
    if (dtype == at::kUInt16) return at::kInt;
    return dtype == at::kUInt32 || dtype == at::kUInt64 ? at::kLong : dtype;
  };
  const at::ScalarType both = at::promoteTypes(as_signed(a), as_signed(b));
  for (const at::ScalarType part : {a, b}) {
    if (at::isFloatingType(both) && at::isIntegralType(part, false) &&
        c10::elementSize(part) >= c10::elementSize(both)) {
      return at::kDouble;
    }
  }
  return both;
}

std::optional<ColumnType> widened(const ColumnType& a, const ColumnType& b) {
  using Kind = ColumnType::Kind;
  if (a == b) return a;
  if (a.kind == Kind::nulls && a.shape.size() <= b.shape.size()) return b;
  if (b.kind == Kind::nulls && b.shape.size() <= a.shape.size()) return a;
  if (a.kind != b.kind || a.kind == Kind::refused || a.shape.size() != b.shape.size() ||
      a.time_family != b.time_family || a.stored_shape != b.stored_shape ||
      a.permutation != b.permutation || (a.dtype == at::kBool) != (b.dtype == at::kBool)) {
    return std::nullopt;
  }
  ColumnType both = a.time_unit <= b.time_unit ? a : b;
  both.is_binary = a.is_binary || b.is_binary;
  both.dtype = common_dtype(a.dtype, b.dtype);
  for (std::size_t i = 0; i < a.shape.size(); ++i) {
    if (a.shape[i] == b.shape[i]) continue;
    if (a.shape[i] >= 0 && b.shape[i] >= 0) return std::nullopt;
    both.shape[i] = -1;
  }
  return both;
}

}  // namespace hodcart::detail
