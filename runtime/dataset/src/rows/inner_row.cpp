// How a Row is filled from another dataset.

#include "inner_row.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart {
namespace detail {
namespace {

/// One dataset may be used in several ways at once, and each has a row of its own.
enum InnerUse : std::uint64_t { for_reading, for_fill_from, for_writing_through, inner_uses };

// Fixed fields get their memory only once they go aside, since most never do.
std::vector<FieldMemory> memory_for_one(const Schema& schema) {
  std::vector<FieldMemory> memory(schema.size());
  for (std::size_t i = 0; i < schema.size(); ++i) {
    if (schema[i].extent != Extent::fixed) memory[i] = varying_memory(schema[i], 1);
  }
  return memory;
}

// Where fields vary, each row is checked against the outer one's shape once it is there.
std::vector<Route> routes_by_name(const Schema& inner, const Schema& outer) {
  std::vector<Route> routes(inner.size(), aside);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    const std::optional<std::size_t> field_index = outer.find(inner[i].name);
    if (!field_index) continue;
    const Field& theirs = inner[i];
    const Field& ours = outer[*field_index];
    const bool is_fixed = ours.extent == Extent::fixed;
    const bool has_same_shape =
        is_fixed ? theirs.shape == ours.shape : theirs.shape.size() == ours.shape.size();
    if (theirs.dtype != ours.dtype || is_fixed != (theirs.extent == Extent::fixed) ||
        theirs.channels_last != ours.channels_last || theirs.is_text_list != ours.is_text_list ||
        !has_same_shape) {
      fail("the row's field is ", describe(ours), ", but the inner dataset's is ",
           describe(theirs));
    }
    routes[i] = static_cast<Route>(*field_index);
  }
  return routes;
}

bool fill_or_range(const Dataset& dataset, Row& row, const std::optional<LengthRange>& range) {
  if (range) return dataset.fill_range(row, range->begin, range->end);
  dataset.fill(row);
  return true;
}

template <class Fields>
InnerRow& find_or_make(InnerRows& rows, FillContext& context, std::uint64_t key, Fields fields) {
  if (const auto found = rows.find(key); found != rows.end()) [[likely]] {
    return *found->second;
  }
  return *rows.emplace(key, std::make_unique<InnerRow>(fields(), context)).first->second;
}

InnerRow& inner_row_for(InnerRows& rows, FillContext& context, const Dataset& dataset,
                        InnerUse use) {
  return find_or_make(rows, context, RowAccess::id(dataset) * inner_uses + use, [&] {
    if (context.on_inner_dataset && use == for_fill_from) context.on_inner_dataset(dataset);
    return dataset.fields();
  });
}

}  // namespace

InnerRow::InnerRow(std::vector<Field> fields, FillContext& context)
    : schema(std::move(fields)), memory_(memory_for_one(schema)), cursor(schema, memory_, context) {
  cursor.inner_rows_.emplace();  // They stay with this row, and not with the context.
}

void InnerRow::connect_aside(std::size_t field, bool is_wanted) {
  RowField& own = cursor.first_row_[field];
  if (own.arena != nullptr) {
    own.arena->clear();
  } else if (c10::Storage& buffer = memory_[field].buffer; !buffer || buffer.use_count() > 1) {
    // A tensor of an earlier example may hold the old memory.
    buffer = allocate_storage(schema[field].unit_bytes);
    own.data = buffer.mutable_data();
  }
  cursor.fields_[field] = own;
  cursor.fields_[field].is_wanted = is_wanted;
}

inline void InnerRow::connect(std::span<RowField> outer, Routes routes, bool wants_all) {
  for (std::size_t i = 0; i < schema.size(); ++i) {
    const Route route = routes.empty() ? aside : routes[i];
    if (route < 0) {
      connect_aside(i, route == aside);
      continue;
    }
    RowField& own = cursor.fields_[i];
    own = outer[route];
    own.is_taken = false;
    own.is_wanted = own.is_wanted || wants_all;
    if (own.arena != nullptr) own.data = nullptr;
    // If the inner dataset fails, the outer field is left unwritten.
    outer[route].is_taken = false;
    outer[route].data = own.data;
  }
}

inline void InnerRow::disconnect(std::span<RowField> outer, Routes routes) {
  for (std::size_t i = 0; i < schema.size(); ++i) {
    const RowField& own = cursor.fields_[i];
    if (!own.is_taken && own.is_wanted) cursor.accept_untaken(i);
    if (routes.empty() || routes[i] < 0) continue;
    RowField& theirs = outer[routes[i]];
    theirs.data = own.data;
    theirs.count = own.count;
    theirs.is_taken = own.is_taken;
  }
}

inline Row* RowAccess::fill_inner(Row& row, InnerRow& inner, const InnerExample& example,
                                  Routes routes, Random& random, const ReadOptions& options) {
  if (example.index < 0 || example.index >= inner.dataset_size) [[unlikely]] {
    inner.dataset_size = example.dataset.size();
    check_index(example.index, inner.dataset_size);
  }
  inner.connect(row.fields_, routes, options.wants_all);
  Row& own = inner.cursor.identify(&example.dataset, example.index, example.epoch, random);
  try {
    if (!fill_or_range(example.dataset, own, options.range)) return nullptr;
    inner.disconnect(row.fields_, routes);
  } catch (...) {
    row.cursor_.note_failure(example, inner.cursor);
    throw;
  }
  if (own.random_.draws() != random.draws()) {
    std::atomic<bool>& has_drawn = row.cursor_.context_.has_drawn;
    if (!has_drawn.load(std::memory_order_relaxed)) has_drawn.store(true);
  }
  random = own.random_;
  return &own;
}

Row* RowAccess::try_read(Row& row, const InnerExample& example, Routes routes, Random& random,
                         const ReadOptions& options) {
  RowCursor& outer = row.cursor_;
  InnerRow& inner = inner_row_for(outer.inner_rows(), outer.context_, example.dataset, for_reading);
  return fill_inner(row, inner, example, routes, random, options);
}

void RowAccess::read_by_name(Row& row, const InnerExample& example) {
  RowCursor& outer = row.cursor_;
  InnerRow& inner =
      inner_row_for(outer.inner_rows(), outer.context_, example.dataset, for_fill_from);
  if (!inner.routes_by_name) inner.routes_by_name = routes_by_name(inner.schema, outer.schema_);
  fill_inner(row, inner, example, *inner.routes_by_name, row.random_, {.wants_all = true});
  for (const Route route : *inner.routes_by_name) {
    if (route < 0 || row.fields_[route].arena == nullptr) continue;
    if (std::string why; !outer.schema_[route].allows(sizes(row, route), &why)) {
      row.fields_[route].data = nullptr;
      row.fields_[route].is_taken = false;
      fail(why);
    }
  }
}

bool RowAccess::pass_on(Row& row, const InnerExample& example, std::optional<LengthRange> range) {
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

Row& RowAccess::write_through(Row& row, const Dataset& owner, const std::vector<Field>& fields,
                              Routes routes, c10::function_ref<void(Row&)> write) {
  RowCursor& outer = row.cursor_;
  InnerRow& inner =
      find_or_make(outer.inner_rows(), outer.context_, id(owner) * inner_uses + for_writing_through,
                   [&] { return fields; });
  inner.connect(row.fields_, routes, /*wants_all=*/false);
  Row& own = inner.cursor.identify(nullptr, row.index_, row.epoch_, row.random_);
  write(own);
  inner.disconnect(row.fields_, routes);
  row.random_ = own.random_;
  return own;
}

bool RowAccess::read_rows(const Rows& rows, const Dataset& dataset, const Schema& schema,
                          Routes routes) {
  if (!schema.is_all_fixed()) return false;
  std::size_t largest_unwanted = 0;
  for (std::size_t i = 0; i < schema.size(); ++i) {
    if (routes[i] < 0) largest_unwanted = std::max(largest_unwanted, schema[i].unit_bytes);
  }
  const auto discarded = std::make_unique_for_overwrite<std::byte[]>(largest_unwanted);
  c10::SmallVector<RowField, 8> first_row;
  for (std::size_t i = 0; i < schema.size(); ++i) {
    const RowField unwanted_field{.data = discarded.get(),
                                  .count = schema[i].unit_bytes / schema[i].width,
                                  .dtype = schema[i].dtype,
                                  .is_wanted = false};
    first_row.push_back(routes[i] < 0 ? unwanted_field : rows.first_row_[routes[i]]);
  }
  return dataset.fill_rows(RowAccess::rows(schema, dataset, {first_row.data(), first_row.size()},
                                           rows.rows_, rows.indices_, rows.epoch_));
}

Dict RowAccess::tensors(Row& row) {
  Dict tensors;
  for (std::size_t i = 0; i < row.fields_.size(); ++i) {
    const Field& field = row.cursor_.schema_[i];
    const bool is_fixed = field.extent == Extent::fixed;
    tensors.set(field.name,
                is_fixed ? field_view(*row.fields_[i].buffer, field, {}) : row.tensor(i));
  }
  return tensors;
}

}  // namespace detail

void Row::fill_from(const Dataset& inner, std::int64_t index) {
  detail::RowAccess::read_by_name(*this, {inner, index, epoch_});
}

}  // namespace hodcart
