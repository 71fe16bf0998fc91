#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/maps.hpp>

namespace hodcart {
namespace detail {
namespace {

/// Each field's name in the inner dataset, and its own.
using FieldNames = std::vector<std::pair<std::string, std::string>>;

/// Some of a dataset's fields, in any order and under any names.
class Projection final : public BuiltIn<DatasetWrapper> {
 public:
  Projection(std::shared_ptr<const Dataset> dataset, FieldNames names)
      : BuiltIn(std::move(dataset)),
        names_(std::move(names)),
        theirs_(inner().fields()),
        routes_(theirs_.size(), unwanted) {
    for (const auto& [from, to] : names_) {
      const std::size_t field_index = theirs_.index_of(from);
      if (routes_[field_index] != unwanted) fail("field ", quote(from), " is named twice");
      routes_[field_index] = static_cast<Route>(fields_.size());
      fields_.push_back(theirs_[field_index]);
      fields_.back().name = to;
    }
    const Schema checked(fields_);
    const auto is_kept = [&](std::size_t field) { return routes_[field] != unwanted; };
    keeps_measured_fields_ = std::ranges::all_of(theirs_.measured(), is_kept);
  }

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] bool is_constant() const override { return inner().is_constant(); }
  [[nodiscard]] bool has_lengths() const override {
    return keeps_measured_fields_ && inner().has_lengths();
  }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): that one says how to get lengths.
    return has_lengths() ? inner().length(index, epoch) : Dataset::length(index, epoch);
  }
  [[nodiscard]] bool may_outgrow_lengths() const override { return inner().may_outgrow_lengths(); }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add("fields", names_);
    inner().add_provenance(provenance);
  }

 private:
  void write(Row& row) const override {
    RowAccess::read(row, {inner(), row.index(), row.epoch()}, routes_, row.random());
  }
  bool write_range(Row& row, LengthRange range) const override {
    return has_lengths() && RowAccess::try_read(row, {inner(), row.index(), row.epoch()}, routes_,
                                                row.random(), {.range = range}) != nullptr;
  }
  [[nodiscard]] bool write_rows(const Rows& rows) const override {
    return RowAccess::read_rows(rows, inner(), theirs_, routes_);
  }

  FieldNames names_;
  Schema theirs_;
  std::vector<Route> routes_;
  std::vector<Field> fields_;
  bool keeps_measured_fields_ = false;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> select_fields(std::shared_ptr<const Dataset> dataset,
                                       const std::vector<std::string>& names) {
  if (names.empty()) detail::fail("select_fields needs the name of at least one field");
  detail::FieldNames same;
  for (const std::string& name : names) same.emplace_back(name, name);
  return std::make_shared<detail::Projection>(std::move(dataset), std::move(same));
}

std::shared_ptr<Dataset> rename_fields(std::shared_ptr<const Dataset> dataset,
                                       const detail::FieldNames& names) {
  const detail::Schema schema(detail::present(dataset).fields());
  detail::FieldNames all;
  for (const Field& field : schema.fields()) all.emplace_back(field.name, field.name);
  for (const auto& [from, to] : names) {
    std::string& name = all[schema.index_of(from)].second;
    if (name != from) detail::fail("field ", detail::quote(from), " is renamed twice");
    name = to;
  }
  return std::make_shared<detail::Projection>(std::move(dataset), std::move(all));
}

}  // namespace hodcart
