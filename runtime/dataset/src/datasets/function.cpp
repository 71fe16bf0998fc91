#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

class FunctionDataset final : public BuiltIn<> {
 public:
  FunctionDataset(std::int64_t size, std::vector<Field> fields, std::function<void(Row&)> fill)
      : size_(size), fields_(std::move(fields)), fill_(std::move(fill)) {}

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }

  void add_provenance(Provenance& provenance) const override {
    provenance.add_user_code(fill_.target_type());
    provenance.recipe.add(size_);
  }

 private:
  void write(Row& row) const override { fill_(row); }

  std::int64_t size_;
  std::vector<Field> fields_;
  std::function<void(Row&)> fill_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> make_dataset(std::int64_t size, std::vector<Field> fields,
                                      std::function<void(Row&)> fill) {
  if (!fill) detail::fail("make_dataset needs a function that fills a row");
  return std::make_shared<detail::FunctionDataset>(size, std::move(fields), std::move(fill));
}

}  // namespace hodcart
