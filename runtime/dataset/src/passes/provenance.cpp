#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/schema.hpp>

namespace hodcart::detail {

void Provenance::add_files(std::int64_t count,
                           c10::function_ref<std::string(std::int64_t)> path_at) {
  constexpr std::int64_t run = 1024;
  std::vector<Provenance> runs((count + run - 1) / run);
  for_each_file(runs.size(), [&](std::size_t number) {
    const auto first = static_cast<std::int64_t>(number) * run;
    for (std::int64_t i = first; i < std::min(first + run, count); ++i) {
      const std::string path = path_at(i);
      runs[number].add_file(path, version_or_none(path));
    }
  });
  for (const Provenance& part : runs) {
    paths.add(part.paths.value());
    versions.add(part.versions.value());
  }
}

void Provenance::add_fields(const std::vector<Field>& fields) {
  for (const Field& field : fields) recipe.add(describe(field), field.classes.names());
}

}  // namespace hodcart::detail
