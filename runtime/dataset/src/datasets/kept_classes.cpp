#include "kept_classes.hpp"

#include <ATen/ops/isin.h>

#include <hodcart/datasets.hpp>

namespace hodcart::detail {
namespace {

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

}  // namespace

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

}  // namespace hodcart::detail
