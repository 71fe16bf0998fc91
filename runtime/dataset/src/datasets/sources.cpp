#include "sources.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>
#include <numeric>

#include <hodcart/detail/schema.hpp>

namespace hodcart::detail {
namespace {

// A padding of NaN is the same as another.
bool is_same_field(Field a, Field b) {
  if (std::isnan(a.padding) && std::isnan(b.padding)) a.padding = b.padding = 0;
  return a == b;
}

/// The first label that both lists have, but under different names.
std::optional<std::size_t> first_conflict(const Classes& a, const Classes& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a.names(), b.names());
  if (in_a == a.names().end() || in_b == b.names().end()) return std::nullopt;
  return in_a - a.names().begin();
}

/// The longest of the sources' lists of classes for one field. Throws Error if they disagree.
Classes joined_classes(std::vector<Classes> lists, const std::string& field,
                       std::string_view function) {
  const auto size_of = [](const Classes& classes) { return classes.names().size(); };
  while (true) {
    const auto longest = std::ranges::max_element(lists, {}, size_of);
    const auto other = std::ranges::find_if(
        lists, [&](const Classes& list) { return first_conflict(list, *longest).has_value(); });
    if (other == lists.end()) return *longest;
    if (!other->still_hold()) {
      *other = {};
    } else if (!longest->still_hold()) {
      *longest = {};
    } else {
      const std::size_t label = *first_conflict(*other, *longest);
      fail("the sources of ", function, " must have the same classes, but label ", label, " of ",
           quote(field), " is ", quote(longest->names()[label]), " in source ",
           longest - lists.begin(), " and ", quote(other->names()[label]), " in source ",
           other - lists.begin(), "; give each source the same list in its option `classes`");
    }
  }
}

}  // namespace

Sources::Sources(std::vector<std::shared_ptr<const Dataset>> datasets, std::string_view function)
    : datasets_(std::move(datasets)) {
  if (datasets_.empty()) fail(function, " needs at least one dataset");
  fields_ = present(datasets_.front()).fields();
  const Schema first(fields_);
  std::vector<std::vector<Classes>> classes(fields_.size());
  for (std::size_t source = 0; source < count(); ++source) {
    const Schema own(present(datasets_[source]).fields());
    const auto refuse = [&](const auto&... parts) {
      fail("the sources of ", function, " must have the same fields, but source ", source,
           parts...);
    };
    for (const Field& field : own.fields()) {
      if (!first.find(field.name)) refuse(" has ", describe(field), ", which source 0 lacks");
    }
    bool is_in_order = true;
    for (std::size_t i = 0; i < first.size(); ++i) {
      const std::optional<std::size_t> field_index = own.find(first[i].name);
      if (!field_index) refuse(" lacks ", describe(first[i]));
      if (!is_same_field(own[*field_index], first[i])) {
        refuse(" has ", describe(own[*field_index]), " where source 0 has ", describe(first[i]));
      }
      classes[i].push_back(own[*field_index].classes);
      is_in_order = is_in_order && *field_index == i;
    }
    is_in_order_.push_back(is_in_order);
  }
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    fields_[i].classes = joined_classes(std::move(classes[i]), fields_[i].name, function);
  }
}

bool Sources::all(bool (Dataset::*method)() const) const {
  return std::ranges::all_of(datasets_, method);
}

bool Sources::any(bool (Dataset::*method)() const) const {
  return std::ranges::any_of(datasets_, method);
}

std::string Sources::fingerprint() const {
  constexpr std::size_t longest = 400;
  std::string all;
  for (const auto& dataset : datasets_)
    all += (all.empty() ? "" : "; ") + fingerprint_or_size(*dataset);
  return all.size() > longest ? concat(count(), " sources ", digest_of(all)) : all;
}

void Sources::add_provenance(Provenance& provenance) const {
  provenance.recipe.add(count());
  for (const auto& dataset : datasets_) dataset->add_provenance(provenance);
}

void Sources::fill(Row& row, const Draw& draw) const {
  const InnerExample example{*datasets_[draw.source], draw.index, draw.epoch,
                             static_cast<std::int64_t>(draw.source)};
  is_in_order_[draw.source] ? void(RowAccess::pass_on(row, example))
                            : RowAccess::read_by_name(row, example);
}

bool Sources::fill_range(Row& row, const Draw& draw, LengthRange range) const {
  return is_in_order_[draw.source] &&
         RowAccess::pass_on(row,
                            {*datasets_[draw.source], draw.index, draw.epoch,
                             static_cast<std::int64_t>(draw.source)},
                            range);
}

// Each round takes the rows that are like the first one left, without a branch on each.
bool Sources::fill_rows(
    const Rows& rows, std::span<const Draw> draws,
    c10::function_ref<void(const Draw&, std::span<std::int64_t>)> finish) const {
  const std::size_t size = draws.size();
  std::vector<std::int64_t> memory(3 * size);
  const std::span<std::int64_t> left(memory.data(), size);
  const std::span<std::int64_t> field_indices(memory.data() + size, size);
  const std::span<std::int64_t> indices(memory.data() + 2 * size, size);
  std::iota(left.begin(), left.end(), 0);
  for (std::size_t waiting = size; waiting > 0;) {
    const Draw first = draws[left[0]];
    if (!is_in_order_[first.source]) return false;
    std::size_t taken = 0;
    for (const std::int64_t i : left.first(std::exchange(waiting, 0))) {
      const auto is_like = static_cast<std::size_t>(draws[i].source == first.source) &
                           static_cast<std::size_t>(draws[i].epoch == first.epoch);
      field_indices[taken] = RowAccess::batch_rows(rows)[i];
      indices[taken] = draws[i].index;
      left[waiting] = i;
      taken += is_like;
      waiting += 1 - is_like;
    }
    finish(first, indices.first(taken));
    const Dataset& source = *datasets_[first.source];
    if (!source.fill_rows(RowAccess::part_of(rows, source, field_indices.first(taken),
                                             indices.first(taken), first.epoch))) {
      return false;
    }
  }
  return true;
}

}  // namespace hodcart::detail
