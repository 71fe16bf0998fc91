#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/maps.hpp>

#include "pass.hpp"

namespace hodcart {

std::shared_ptr<Dataset> filter(std::shared_ptr<const Dataset> dataset,
                                const std::function<bool(const Example&)>& keeps,
                                const PassOptions& options) {
  using namespace detail;
  if (!keeps) fail("filter needs a function that says which examples to keep");
  // To skip the bad examples it must read them whole, whatever `keeps` looks at.
  const bool reads_all = options.on_error == OnError::skip;
  const auto add = [&](ExampleReader& reader, std::int64_t index, ExampleBlock& out) {
    const bool is_kept = reader.test(index, keeps, reads_all);
    if (is_kept) ++out.rows;
    return is_kept;
  };
  const PassWork work{
      .name = "filter", .dataset = present(dataset), .add = add, .user_code = &keeps.target_type()};
  std::vector<std::int64_t> kept = run_pass(work, options).sorted_indices();
  return subset(std::move(dataset), std::move(kept));
}

at::Tensor column(const std::shared_ptr<const Dataset>& dataset, const std::string& field,
                  const PassOptions& options) {
  using namespace detail;
  const std::shared_ptr<const Dataset> alone = select_fields(dataset, {field});
  const std::vector<Field> fields = alone->fields();
  if (fields.front().extent != Extent::fixed) {
    fail("column takes a field of a fixed shape, not ", describe(fields.front()),
         "; compute one from it with with_fields");
  }
  return gathered(run_pass(
      {.name = "column", .dataset = *alone, .fields = fields, .add = add_whole_example}, options));
}

}  // namespace hodcart
