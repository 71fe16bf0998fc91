

#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

#include "kept_classes.hpp"

namespace hodcart {
namespace detail {
namespace {

using ChangeFunction = std::shared_ptr<const std::function<void(const Dict&, Row&)>>;

class Transformed final : public BuiltIn<DatasetWrapper> {
 public:
  Transformed(std::shared_ptr<const Dataset> dataset, std::vector<Field> fields,
              ChangeFunction change)
      : BuiltIn(std::move(dataset)), fields_(std::move(fields)), change_(std::move(change)) {}

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  void add_provenance(Provenance& provenance) const override {
    provenance.add_user_code(change_->target_type());
    provenance.add_fields(fields_);
    inner().add_provenance(provenance);
  }

 private:
  void write(Row& row) const override {
    Row& in = RowAccess::read(row, {inner(), row.index(), row.epoch()}, {}, row.random());
    (*change_)(RowAccess::tensors(in), row);
  }

  std::vector<Field> fields_;
  ChangeFunction change_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> transform(std::shared_ptr<const Dataset> dataset,
                                   std::vector<Field> fields,
                                   std::function<void(const Dict&, Row&)> change) {
  if (!change) detail::fail("transform needs a function that fills a row");
  using detail::Transformed;
  const auto shared = std::make_shared<detail::ChangeFunction::element_type>(std::move(change));
  const auto plain = std::make_shared<const Transformed>(dataset, std::move(fields), shared);
  return std::make_shared<Transformed>(dataset, detail::with_classes_of(dataset, plain), shared);
}

}  // namespace hodcart
