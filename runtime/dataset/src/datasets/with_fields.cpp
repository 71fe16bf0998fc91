#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/maps.hpp>

#include "kept_classes.hpp"

namespace hodcart {
namespace detail {
namespace {

using WriteFunction = std::shared_ptr<const std::function<void(const Example&, Row&)>>;

class WithFields final : public BuiltIn<DatasetWrapper> {
 public:
  WithFields(std::shared_ptr<const Dataset> dataset, std::vector<Field> written,
             WriteFunction write, MapOptions options)
      : BuiltIn(std::move(dataset)),
        written_(std::move(written)),
        fields_(inner().fields()),
        write_(std::move(write)),
        options_(std::move(options)) {
    const Schema before(fields_);
    const Schema checked(written_);
    for (std::size_t i = 0; i < before.size(); ++i) passing_.push_back(static_cast<Route>(i));
    reading_ = passing_;
    for (const Field& field : written_) {
      const std::size_t field_index = before.find(field.name).value_or(fields_.size());
      writing_.push_back(static_cast<Route>(field_index));
      if (field_index == fields_.size()) {
        fields_.push_back(field);
        continue;
      }
      fields_[field_index] = field;
      passing_[field_index] = unwanted;
      reading_[field_index] = options_.reads_on_demand ? unwanted : aside;
    }

    const Schema after(fields_);
    const auto is_passed_on = [&](std::size_t field) { return passing_[field] >= 0; };
    keeps_measured_fields_ = std::ranges::equal(before.measured(), after.measured()) &&
                             std::ranges::all_of(before.measured(), is_passed_on);
  }

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] bool is_constant() const override {
    return options_.is_constant && inner().is_constant();
  }
  [[nodiscard]] bool has_lengths() const override {
    return (keeps_measured_fields_ || options_.keeps_lengths) && inner().has_lengths();
  }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): that one says how to get lengths.
    return has_lengths() ? inner().length(index, epoch) : Dataset::length(index, epoch);
  }
  [[nodiscard]] bool may_outgrow_lengths() const override { return inner().may_outgrow_lengths(); }
  void expect(std::int64_t index) const noexcept override { inner().expect(index); }
  void add_provenance(Provenance& provenance) const override {
    if (options_.version.empty()) provenance.add_user_code(write_->target_type());
    provenance.recipe.add("with_fields", options_.version);
    provenance.add_fields(written_);
    inner().add_provenance(provenance);
  }

 private:
  // Where the function runs, every inner map runs too. Which fields are wanted so never changes the
  // random numbers behind any that is.
  void write(Row& row) const override {
    const InnerExample example{inner(), row.index(), row.epoch()};
    if (std::ranges::none_of(writing_, [&](Route field) { return row.wants(field); })) {
      RowAccess::read(row, example, passing_, row.random());
      return;
    }
    const Random first_random = row.random();
    Row& in = RowAccess::read(row, example, reading_, row.random(), /*wants_all=*/true);
    RowAccess::write_through(row, *this, written_, writing_, [&](Row& out) {
      (*write_)(RowAccess::example(in, first_random), out);
    });
  }

  std::vector<Field> written_;
  std::vector<Field> fields_;
  WriteFunction write_;
  MapOptions options_;
  std::vector<Route> reading_;  // Of the inner fields, when the function runs.
  std::vector<Route> passing_;  // The same when it does not.
  std::vector<Route> writing_;  // Of the function's fields.
  bool keeps_measured_fields_ = false;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> with_fields(std::shared_ptr<const Dataset> dataset,
                                     std::vector<Field> fields,
                                     std::function<void(const Example&, Row&)> write,
                                     const MapOptions& options) {
  using detail::WithFields;
  if (!write) detail::fail("with_fields needs a function that writes the fields");
  if (fields.empty()) detail::fail("with_fields needs at least one field to write");
  const auto shared = std::make_shared<detail::WriteFunction::element_type>(std::move(write));
  const auto plain = std::make_shared<const WithFields>(dataset, fields, shared, options);
  for (const Field& classed : detail::with_classes_of(dataset, plain)) {
    const auto written = std::ranges::find(fields, classed.name, &Field::name);
    if (written != fields.end()) written->classes = classed.classes;
  }
  return std::make_shared<WithFields>(dataset, std::move(fields), shared, options);
}

}  // namespace hodcart
