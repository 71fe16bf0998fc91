#pragma once

// Torch7's torch.save.
//
//     value    = nil | number double | boolean int | string text | old_function function
//              | (table | instance | function tags) index [what follows, the first time]
//     table    = int count, (key value)*
//     instance = [text "V n"] text class, payload
//     function = text bytecode, value upvalues
//     tensor   = int dimensions, long sizes*, long strides*, long offset from 1, value storage
//     storage  = long count, element*
//     tds.Hash = long count, (key value)*     tds.Vec = long count, value*     a counter = long
//     any other payload = one value, usually the table of fields
//     text     = int length, bytes
//
// A table whose keys are 1 to n, for an n of 1 or more, is a List, and any other a Dict. A Dict
// with such keys, and an empty List, have a negative index, which to Torch7 is a name like any
// other.
//
// In ASCII, numbers are decimal, bytes stay raw, and a newline ends every write that is not empty.

#include <c10/core/ScalarType.h>

#include <hodcart/detail/nodes.hpp>

#include "name_table.hpp"

namespace hodcart::detail::t7 {

enum class Tag : std::int32_t {
  nil,
  number,
  string,
  table,
  instance,
  boolean,
  old_function,
  legacy_function,
  function,
};

inline constexpr NameOf<at::ScalarType> element_types[]{
    {at::kFloat, "Float"}, {at::kDouble, "Double"}, {at::kHalf, "Half"}, {at::kLong, "Long"},
    {at::kInt, "Int"},     {at::kShort, "Short"},   {at::kChar, "Char"}, {at::kByte, "Byte"},
};

struct ArrayClass {
  at::ScalarType dtype;
  std::string_view device;
};

// "torch.FloatTensor", "torch.CudaHalfStorage", "torch.CudaTensor".
inline std::optional<ArrayClass> array_class(std::string_view name, std::string_view suffix) {
  constexpr std::string_view prefix = "torch.";
  if (!name.starts_with(prefix) || !name.ends_with(suffix)) return std::nullopt;
  name = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
  if (name == "Cl") return ArrayClass{at::kFloat, "cpu"};
  const bool is_cuda = name.starts_with("Cuda");
  if (is_cuda) name = name == "Cuda" ? "Float" : name.substr(4);
  const std::optional<at::ScalarType> dtype = value_in(element_types, name);
  if (!dtype) return std::nullopt;
  return ArrayClass{*dtype, is_cuda ? "cuda" : "cpu"};
}

/// Whether a class has a payload other than one value.
inline bool has_own_payload(std::string_view name) {
  return array_class(name, "Tensor") || array_class(name, "Storage") || name == "tds.Hash" ||
         name == "tds_hash" || name == "tds.Vec" || name == "tds.AtomicCounter";
}

/// Lua's numbers are doubles, which hold every integer up to here.
inline constexpr std::int64_t largest_integer = std::int64_t{1} << 53;

inline bool is_array(const Dict& table) {
  return !table.empty() && std::ranges::all_of(table, [&](const Dict::Entry& entry) {
    return entry.first.kind() == Value::Kind::integer && held_integer(entry.first) >= 1 &&
           std::cmp_less_equal(held_integer(entry.first), table.size());
  });
}

/// Calls `use` with a value of the C++ type of an element that ASCII files print.
template <class Use>
void with_printed_type(at::ScalarType dtype, Use use) {
  if (dtype == at::kFloat) use(float{});
  if (dtype == at::kDouble) use(double{});
  if (dtype == at::kHalf) use(c10::Half());
  if (dtype == at::kLong) use(std::int64_t{});
  if (dtype == at::kInt) use(std::int32_t{});
  if (dtype == at::kShort) use(std::int16_t{});
}

/// What is printed for an element of type T.
template <class T>
using Printed = std::conditional_t<std::is_same_v<T, c10::Half>, float, T>;

}  // namespace hodcart::detail::t7
