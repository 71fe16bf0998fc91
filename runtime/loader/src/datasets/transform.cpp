#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

class Transformed final : public DatasetWrapper {
 public:
  Transformed(std::shared_ptr<const Dataset> dataset, std::vector<Field> fields,
              std::function<void(const Dict&, Row&)> change)
      : DatasetWrapper(std::move(dataset)),
        fields_(std::move(fields)),
        change_(std::move(change)) {}

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  void fill(Row& row) const override {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    change_(RowAccess::tensors(RowAccess::read_same(row, inner())), row);
  }

 private:
  std::vector<Field> fields_;
  std::function<void(const Dict&, Row&)> change_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> transform(std::shared_ptr<const Dataset> dataset,
                                   std::vector<Field> fields,
                                   std::function<void(const Dict&, Row&)> change) {
  if (!change) detail::fail("transform needs a function that fills a row");
  return std::make_shared<detail::Transformed>(std::move(dataset), std::move(fields),
                                               std::move(change));
}

}  // namespace hodcart
