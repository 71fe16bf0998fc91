#include <ATen/ops/isin.h>

#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

using ChangeFunction = std::shared_ptr<const std::function<void(const Dict&, Row&)>>;

class Transformed final : public DatasetWrapper {
 public:
  Transformed(std::shared_ptr<const Dataset> dataset, std::vector<Field> fields,
              ChangeFunction change)
      : DatasetWrapper(std::move(dataset)),
        fields_(std::move(fields)),
        change_(std::move(change)) {}

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  void fill(Row& row) const override {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    (*change_)(RowAccess::tensors(RowAccess::read_same(row, inner())), row);
  }

 private:
  std::vector<Field> fields_;
  ChangeFunction change_;
};

/// Judges by a spread sample of the examples.
bool keeps_labels(const Dataset& before, const Dataset& after, const std::string& field) {
  constexpr std::int64_t most_samples = 256;
  const std::int64_t size = before.size();
  Random random(0);
  for (std::int64_t i = 0; i < std::min(size, most_samples); ++i) {
    const std::int64_t index = size <= most_samples ? i : random.integer(0, size);
    try {
      const auto ours = example(after, index)[field].as<at::Tensor>().to(at::kLong);
      const auto theirs = example(before, index)[field].as<at::Tensor>().to(at::kLong);
      // Some may be left out, as are the labels of boxes outside a crop.
      if (!at::isin(ours, theirs).all().item<bool>()) return false;
    } catch (const Error&) {
      continue;  // A bad example is the loader's to report.
    }
  }
  return true;
}

/// The fields of `changed`, with the classes of the fields of `source` that have their names.
std::vector<Field> with_classes_of(const std::shared_ptr<const Dataset>& source,
                                   const std::shared_ptr<const Dataset>& changed) {
  std::vector<Field> fields = changed->fields();
  // Such a dataset has no classes, and would read an example to learn its fields.
  if (source->makes_batches()) return fields;
  for (const Field& theirs : source->fields()) {
    const auto ours = std::ranges::find(fields, theirs.name, &Field::name);
    if (ours == fields.end() || !theirs.classes.is_given()) continue;
    if (ours->classes.is_given() && !ours->classes.is_copy_of(theirs.classes)) continue;
    if (ours->shape.size() != theirs.shape.size()) continue;
    ours->classes = theirs.classes.if_kept(
        [source, changed, name = theirs.name] { return keeps_labels(*source, *changed, name); });
  }
  return fields;
}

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
