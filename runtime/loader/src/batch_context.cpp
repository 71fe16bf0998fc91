#include "batch_context.hpp"

#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {
namespace {

// Two batches hide the jitter of a step. Small ones are each filled by a single worker, so they
// need two for every worker; so do batches with fewer rows than there are workers.
int default_prefetch(const std::vector<Field>& fields, std::int64_t rows, int workers) {
  constexpr double budget = 16 << 20;
  const Schema schema(fields);
  double row_bytes = 1;
  for (const CheckedField& field : schema.fields()) {
    const std::int64_t length = field.extent == Extent::fixed ? 1 : field.shape[field.length_dim];
    row_bytes += static_cast<double>(field.unit_bytes) *
                 static_cast<double>(std::max<std::int64_t>(length, 1));
  }
  const double to_fill_workers = std::ceil(2.0 * workers / static_cast<double>(rows));
  const double within_budget =
      std::min(2.0 * workers, budget / row_bytes / static_cast<double>(rows));
  return static_cast<int>(std::max({2.0, to_fill_workers, within_budget}));
}

}  // namespace

BatchContext::BatchContext(std::shared_ptr<const Dataset> source, LoaderOptions chosen)
    : dataset(std::move(source)),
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
  const int wanted = makes_batches && !options.workers.is_given() ? 0 : int{options.workers};
  pool = options.pool ? options.pool : std::make_shared<Pool>(wanted);
  workers = pool->workers();
  std::vector<Field> fields = makes_batches ? std::vector<Field>() : dataset->fields();
  // With no workers, it would only fill batches too early.
  prefetch = workers == 0
                 ? 0
                 : options.prefetch.value_or(default_prefetch(fields, spec.batch_size, workers));
  if (!makes_batches) {
    memory.emplace(std::move(fields), std::min(spec.batch_size, size), prefetch + held_by_reader,
                   options.allocator);
  }
}

}  // namespace hodcart::detail
