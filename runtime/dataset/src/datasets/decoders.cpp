#include <hodcart/detail/decoders.hpp>
#include <hodcart/detail/text.hpp>
#include <hodcart/maps.hpp>

namespace hodcart::detail {

Field field_to_decode(const Dataset& dataset, const std::string& name) {
  const std::vector<Field> fields = dataset.fields();
  auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) found = std::ranges::find(fields, name + ".bytes", &Field::name);
  if (found != fields.end()) return *found;
  std::string known;
  for (const Field& field : fields) known += (known.empty() ? "" : ", ") + quote(field.name);
  fail("there is no field ", quote(name), "; the dataset has ", known);
}

std::shared_ptr<const Dataset> with_field_named(std::shared_ptr<const Dataset> dataset,
                                                const std::string& field, const std::string& name) {
  if (field == name) return dataset;
  if (std::ranges::count(dataset->fields(), name, &Field::name) > 0)
    fail("the dataset has another field ", quote(name), " already");
  return rename_fields(std::move(dataset), {{field, name}});
}

}  // namespace hodcart::detail
