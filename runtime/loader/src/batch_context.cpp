#include "batch_context.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/lengths.hpp>

namespace hodcart::detail {
namespace {

std::shared_ptr<const Dataset> with_needed_lengths(std::shared_ptr<const Dataset> dataset,
                                                   const LoaderOptions& options) {
  return options.max_tokens ? measured(std::move(dataset), "max_tokens") : dataset;
}

}  // namespace

BatchContext::BatchContext(std::shared_ptr<const Dataset> source, LoaderOptions chosen)
    : dataset(with_needed_lengths(std::move(source), chosen)),
      shared_spec(std::make_shared<const ScheduleSpec>(present(dataset), chosen)),
      options(std::move(chosen)) {
  constexpr int deepest_prefetch = 65536;
  constexpr int held_by_reader = 4;
  if (options.prefetch && (*options.prefetch < 0 || *options.prefetch > deepest_prefetch)) {
    fail("prefetch is 0 to ", deepest_prefetch, " batches, not ", *options.prefetch);
  }
  if (options.max_skipped < 0) {
    fail("max_skipped cannot be negative, but it is ", options.max_skipped);
  }
  if (options.allocator != nullptr && (options.pin_memory || !options.device.is_cpu())) {
    fail("a loader with an allocator cannot also have pin_memory or a device");
  }
  if (options.allocator != nullptr && !options.allocator->allocate(1).device().is_cpu()) {
    fail("a loader's allocator must give CPU memory; for an accelerator, set device");
  }
  options.weights = std::vector<double>();
  const std::int64_t size = make_schedule(spec, *dataset, 0)->size;
  if (!options.device.is_cpu()) copier.emplace(options.device);
  if (options.pin_memory || copier) pinned = pinned_allocator();

  const bool makes_batches = dataset->makes_batches();
  pool = options.pool;
  if (!pool && options.workers) pool = std::make_shared<Pool>(*options.workers);
  if (!pool) pool = std::make_shared<Pool>(makes_batches ? 0 : default_workers());
  workers = pool->workers();
  if (makes_batches) return;
  const int most_kept = options.prefetch.value_or(std::max(2 * workers, 2)) + held_by_reader;
  memory.emplace(dataset->fields(), std::min(spec.batch_size, size), most_kept, workers,
                 options.allocator);
  if (!memory->schema().is_all_fixed() || options.transform) return;
  row_bytes_ = 1;
  for (const CheckedField& field : memory->schema().fields())
    row_bytes_ += static_cast<double>(field.unit_bytes);
}

// The estimate falls slowly, since a large batch may follow any number of small ones.
void BatchContext::note_size(BatchData& batch) {
  if (row_bytes_ > 0) return;
  std::size_t bytes = 1;
  batch.for_each_payload(
      [&](const at::Tensor& tensor) { bytes += tensor.is_nested() ? 0 : tensor.nbytes(); });
  const std::size_t before = batch_bytes_.load(std::memory_order_relaxed);
  batch_bytes_.store(std::max(bytes, before - before / 16), std::memory_order_relaxed);
}

// Two batches hide the jitter of a step. Small ones are each filled by a single worker, so they
// need two for every worker; so do batches with fewer rows than there are workers.
int BatchContext::prefetch(std::int64_t rows) const {
  constexpr double budget = 16 << 20;
  if (workers == 0) return 0;  // It would only fill batches too early.
  if (options.prefetch) return *options.prefetch;
  const auto usual_rows = static_cast<double>(std::max<std::int64_t>(rows, 1));
  const double bytes = row_bytes_ > 0
                           ? row_bytes_ * usual_rows
                           : static_cast<double>(batch_bytes_.load(std::memory_order_relaxed));
  const double to_fill_workers = std::ceil(memory ? 2.0 * workers / usual_rows : workers);
  const double within_budget = bytes == 0 ? 0 : std::min(2.0 * workers, budget / bytes);
  return static_cast<int>(std::max({2.0, to_fill_workers, within_budget}));
}

}  // namespace hodcart::detail
