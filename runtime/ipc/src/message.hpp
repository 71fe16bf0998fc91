#pragma once

// A Value as bytes and blocks. A number is LEB128 unless it says otherwise.
//
//   message := count:u32 Reference{count} length view* value      the views take `length` bytes
//   view    := storage dtype lazy_bits offset rank size{rank} stride{rank}
//   value   := none | no | yes | integer i64 | real f64 | string text | bytes text
//            | storage index dtype | known index | tensor
//            | marked is_parameter value tensor                   the value is its extras, or none
//            | list n value{n} | tuple n value{n} (0 | index + 1)
//            | dict is_ordered n (value value){n} value | object form text text value{6}
//   tensor  := undefined | known index | kind requires_grad
//   kind    := dense | sparse layout is_coalesced rank size{rank} | nested n
//            | per_tensor scale:f64 zero_point:i64 | per_channel axis
//
// A tensor takes the next views, in their order. Tensors and containers are numbered as they are
// made, for `known`. A tuple is made after its elements, so a cycle may have made it already.

#include <hodcart/mode.hpp>
#include <hodcart/value.hpp>

#include "block.hpp"

namespace hodcart::detail::ipc {

enum class Tag : std::uint8_t {
  none,
  no,
  yes,
  integer,
  real,
  string,
  bytes,
  storage,
  known,
  list,
  tuple,
  dict,
  object,
  marked,
  undefined,
  dense,
  sparse,
  per_tensor,
  per_channel,
  nested,
};

inline constexpr std::uint64_t conjugate_bit = 1;
inline constexpr std::uint64_t negative_bit = 2;

struct Encoded {
  struct Part {
    HeldBlock block;
    std::uint64_t bytes = 0;
  };

  static void set_reference(char* message, std::size_t index, const Reference& reference);
  /// Copies a message that no Slot can hold to a block.
  void spill_if_long();

  c10::SmallVector<char, sizeof(Slot::data)> bytes;  // Its References are still to be set.
  c10::SmallVector<Part, 4> parts;
  Part spill;
};

/// With no mode, only what is not in shared memory is copied there. Throws Error, with the key, for
/// what cannot travel.
Encoded encode(const Value& value, std::optional<Handoff> mode);

/// Gives a storage of exactly the reference's bytes, or throws Error.
using Resolve = c10::function_ref<c10::Storage(const Reference&)>;

/// Both throw Error unless the bytes are a whole value whose tensors lie inside their storages.
Value decode(std::string_view message, Resolve resolve);
Value decode(const Slot& slot, Resolve resolve);

}  // namespace hodcart::detail::ipc
