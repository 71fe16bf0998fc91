#include <hodcart/detail/tensor_parts.hpp>
#include <numeric>

#include "runner.hpp"
#include "stored_pass.hpp"

namespace hodcart::detail {

std::int64_t PassResult::rows() const {
  std::int64_t total = 0;
  for (const PassPart& part : parts) total += part.results->rows;
  return total;
}

std::vector<std::int64_t> PassResult::sorted_indices() const {
  std::vector<std::int64_t> all;
  all.reserve(rows());
  for (const PassPart& part : parts) std::ranges::copy(part.index_span(), std::back_inserter(all));
  if (!is_in_order) std::ranges::sort(all);
  return all;
}

std::vector<std::int64_t> PassResult::ranking() const {
  if (is_in_order) return {};
  std::vector<std::int64_t> result_of(examples, -1);
  std::int64_t result = 0;
  for (const PassPart& part : parts) {
    for (const std::int64_t index : part.index_span()) {
      check_index(index, examples);
      result_of[index] = result++;
    }
  }
  std::erase(result_of, -1);
  return result_of;
}

PassResult run_pass(const PassWork& work, const PassOptions& options, bool is_stored) {
  PassRunner runner(work, options);
  if (is_stored || !options.cache.empty() || !options.version.empty()) {
    return run_stored_pass(work, options, runner);
  }
  PassResult result{runner.schema(), runner.size(), runner.is_in_order()};
  std::optional<PassRange> all{{0, runner.size()}};
  runner.run([&] { return std::exchange(all, std::nullopt); },
             [&](PassChunk& chunk, bool) { result.parts.push_back(std::move(chunk.part)); });
  return result;
}

at::Tensor gathered(const PassResult& result) {
  const CheckedField& field = (*result.schema)[0];
  const std::int64_t rows = result.rows();
  const c10::Storage storage = allocate_storage(rows * field.unit_bytes);
  auto* out = static_cast<char*>(storage.mutable_data());
  for (const PassPart& part : result.parts) {
    out = std::ranges::copy(part.results->columns[0].values.bytes(), out).out;
  }
  at::Tensor all = field_view(storage, field, {rows});
  std::vector<std::int64_t> ranking = result.ranking();
  if (ranking.empty()) return all;
  // libtorch cannot select from every dtype, but it can from their bytes.
  const auto row_bytes = static_cast<std::int64_t>(field.unit_bytes);
  const at::Tensor order = contiguous_view_of(
      borrowed_storage(ranking.data(), rows * sizeof(std::int64_t), nullptr), at::kLong, {rows});
  const at::Tensor sorted =
      contiguous_view_of(storage, at::kByte, {rows, row_bytes}).index_select(0, order);
  return field_view(sorted.storage(), field, {rows});
}

}  // namespace hodcart::detail
