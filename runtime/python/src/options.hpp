#pragma once

// The structs and enums that several parts of the module share.

#include "convert.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(Extent, fixed, padded, ragged)
BOOST_DESCRIBE_ENUM(OnError, fail, skip)
HODCART_MEMBERS(Field, name, dtype, shape, extent, padding, channels_last, classes, is_text_list,
                padding_range, is_binary)
HODCART_MEMBERS(Shard, rank, world_size, is_chosen)
HODCART_MEMBERS(SkippedExample, index, message, cause, name)
HODCART_MEMBERS(PassOptions, cache, version, on_error, max_skipped, on_skip, progress, workers)

namespace python {

template <>
struct Conversion<Classes> {
  static Classes from(const Argument& argument) { return elements_in<std::string>(argument); }
  static py::object to(const Classes& classes) {
    return classes.is_given() ? to_python(classes.names()) : py::none();
  }
};

template <>
struct Conversion<Field> {
  static py::object to(const Field& field) { return python_record("Field", field); }
};

template <>
struct Conversion<SkippedExample> {
  static py::object to(const SkippedExample& example) {
    return python_record("SkippedExample", example);
  }
};

template <>
struct Conversion<Shard> {
  static py::object to(const Shard& shard) {
    return from_package("_records", "Shard")(shard.rank, shard.world_size);
  }
};

/// What `mixup_cutmix` gives. A loader runs it without Python.
struct NativeTransform {
  std::function<void(Dict&, Random&)> change;
};

}  // namespace python
}  // namespace hodcart
