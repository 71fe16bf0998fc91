// How a Row is filled from another dataset.

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "order.hpp"
#include "row_cursor.hpp"

namespace hodcart {
namespace detail {
namespace {

std::vector<FieldMemory> memory_for_one(const Schema& schema) {
  std::vector<FieldMemory> memory(schema.size());
  for (std::size_t i = 0; i < schema.size(); ++i) {
    if (schema[i].extent == Extent::fixed) {
      memory[i].buffer = allocate_storage(schema[i].unit_bytes);
    } else {
      memory[i].rows.resize(1);
    }
  }
  return memory;
}

// Where fields vary, each row is checked against the outer one's shape once it is there.
std::vector<std::pair<std::size_t, std::size_t>> match(const Schema& inner, const Schema& outer) {
  std::vector<std::pair<std::size_t, std::size_t>> shared;
  for (std::size_t i = 0; i < inner.size(); ++i) {
    const std::optional<std::size_t> place = outer.find(inner[i].name);
    if (!place) continue;
    const Field& theirs = inner[i];
    const Field& ours = outer[*place];
    const bool is_fixed = ours.extent == Extent::fixed;
    if (theirs.dtype != ours.dtype || is_fixed != (theirs.extent == Extent::fixed) ||
        theirs.channels_last != ours.channels_last || (is_fixed && theirs.shape != ours.shape)) {
      fail("the row's field is ", describe(ours), ", but the inner dataset's is ",
           describe(theirs));
    }
    shared.emplace_back(i, *place);
  }
  return shared;
}

bool fill_or_range(const Dataset& dataset, Row& row, std::optional<LengthRange> range) {
  if (range) return dataset.fill_range(row, range->begin, range->end);
  dataset.fill(row);
  return true;
}

}  // namespace

RowCursor::Inner::Inner(const Dataset& dataset, std::uint64_t seed)
    : schema(dataset.fields()),
      size(dataset.size()),
      memory(memory_for_one(schema)),
      cursor(schema, memory, seed) {}

Row& RowCursor::Inner::start(const InnerExample& example, const Random& random) {
  check_index(example.index, size);
  for (std::size_t i = 0; i < schema.size(); ++i) {
    if (memory[i].buffer && memory[i].buffer.use_count() > 1) {
      memory[i].buffer = allocate_storage(schema[i].unit_bytes);
      cursor.first_row_[i].data = memory[i].buffer.mutable_data();
    }
    cursor.fields_[i] = cursor.first_row_[i];
  }
  return cursor.point_at(0, &example.dataset, example.index, example.epoch, random);
}

RowCursor::Inner& RowCursor::inner_for(const Dataset& dataset) {
  std::unique_ptr<Inner>& inner = inners_[RowAccess::id(dataset)];
  if (!inner) inner = std::make_unique<Inner>(dataset, seed_);
  return *inner;
}

void RowCursor::note_failure(const InnerExample& example, const RowCursor& inner) {
  std::exception_ptr cause = std::current_exception();
  std::string name = inner.name_behind(cause);
  if (name.empty()) name = example.dataset.name_of(example.index);
  if (name.empty()) {
    name = concat("example ", example.index, " of ",
                  example.source < 0 ? "its source" : concat("source ", example.source));
  }
  failed_example_ = std::move(name);
  failure_ = std::move(cause);
}

bool RowAccess::forward(Row& row, const InnerExample& example, std::optional<LengthRange> range) {
  const auto outer = std::tuple(row.dataset_, row.index_, row.epoch_);
  const auto identity = [&] { return std::tie(row.dataset_, row.index_, row.epoch_); };
  identity() = std::tuple(&example.dataset, example.index, example.epoch);
  try {
    const bool is_filled = fill_or_range(example.dataset, row, range);
    identity() = outer;
    return is_filled;
  } catch (...) {
    identity() = outer;
    row.cursor_.note_failure(example, row.cursor_);
    throw;
  }
}

void RowAccess::fill_by_name(Row& row, const InnerExample& example) {
  RowCursor& outer = row.cursor_;
  RowCursor::Inner& inner = outer.inner_for(example.dataset);
  if (!inner.shared) inner.shared = match(inner.schema, outer.schema_);
  Row& own = inner.start(example, row.random_);
  for (const auto& [theirs, ours] : *inner.shared) {
    // Whatever happens next, the outer row must not point at memory that a resize has freed.
    RowField& place = row.fields_[ours];
    place.is_taken = false;
    if (place.varying != nullptr) place.data = nullptr, place.varying->sizes.clear();
    own.fields_[theirs] = place;
  }
  try {
    example.dataset.fill(own);
    inner.cursor.check_written(inner.schema.size());
    for (const auto& [theirs, ours] : *inner.shared) {
      const VaryingRow* varying = own.fields_[theirs].varying;
      if (std::string why;
          varying != nullptr && !outer.schema_[ours].allows(varying->sizes, &why)) {
        throw Error(why);
      }
    }
  } catch (...) {
    for (const auto& [theirs, ours] : *inner.shared) {
      if (VaryingRow* varying = row.fields_[ours].varying) varying->sizes.clear();
    }
    outer.note_failure(example, inner.cursor);
    throw;
  }
  for (const auto& [theirs, ours] : *inner.shared) row.fields_[ours] = own.fields_[theirs];
  row.random_ = own.random_;
}

Row& RowAccess::read(Row& row, const InnerExample& example, const Random& random,
                     std::optional<LengthRange>& range) {
  RowCursor::Inner& inner = row.cursor_.inner_for(example.dataset);
  Row& own = inner.start(example, random);
  try {
    if (!fill_or_range(example.dataset, own, range)) {
      range.reset();
      example.dataset.fill(own);
    }
    inner.cursor.check_written(inner.schema.size());
  } catch (...) {
    row.cursor_.note_failure(example, inner.cursor);
    throw;
  }
  return own;
}

Row& RowAccess::read_same(Row& row, const Dataset& inner) {
  std::optional<LengthRange> all;
  Row& own = read(row, {inner, row.index_, row.epoch_}, row.random_, all);
  row.random_ = own.random_;
  return own;
}

Dict RowAccess::tensors(Row& row) {
  Dict tensors;
  for (std::size_t i = 0; i < row.fields_.size(); ++i) {
    const Field& field = row.cursor_.schema_[i];
    const RowField& place = row.fields_[i];
    tensors.set(field.name, place.varying == nullptr
                                ? field_view(*place.buffer, field, {})
                                : contiguous_view_of(place.varying->storage, field.dtype,
                                                     place.varying->sizes));
  }
  return tensors;
}

}  // namespace detail

void Row::fill_from(const Dataset& inner, std::int64_t index) {
  detail::RowAccess::fill_by_name(*this, {inner, index, epoch_});
}

Dict example(const Dataset& dataset, std::int64_t index, std::int64_t epoch) {
  using namespace detail;
  if (epoch < 0) fail("an epoch cannot be negative, but it is ", epoch);
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const Schema none({});
  RowCursor cursor(none, {}, 0);
  const Random random(example_key(0, epoch, dataset.size()).child(index));
  std::optional<LengthRange> all;
  return RowAccess::tensors(RowAccess::read(cursor.point_at(0, nullptr, index, epoch, random),
                                            {dataset, index, epoch}, random, all));
}

}  // namespace hodcart
