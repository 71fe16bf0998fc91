#include "schedule.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/launcher.hpp>

namespace hodcart::detail {
namespace {

constexpr std::int64_t most_examples = std::int64_t{1} << 62;

// A position says nothing of a mix that the dataset does not declare, so its order can never
// change.
MixChoices mix_choices(const Dataset& dataset, const LoaderOptions& options) {
  if (!dataset.changes_with_epoch()) return MixChoices::unrecorded();
  return {.seed = options.seed, .lanes = options.lanes, .outermost = dataset.mix_order()};
}

}  // namespace

ScheduleSpec::ScheduleSpec(const Dataset& dataset, const LoaderOptions& options)
    : order(options, dataset.mix_order() != nullptr),
      shard(options.shard),
      batch_size(options.batch_size),
      drop_last(options.drop_last),
      sampler(options.sampler),
      allow_empty_batches(options.allow_empty_batches),
      max_tokens(options.max_tokens),
      shuffles_batches(options.order != Order::sequential || dataset.mix_order() != nullptr),
      mixing(std::make_shared<const Mixing>(mix_choices(dataset, options))) {
  if (batch_size < 1) fail("batch_size must be at least 1, but it is ", batch_size);
  check_shard(shard);
  if (has_sampler()) {
    if (sampler.batches < 0 || sampler.batches > most_examples) {
      fail("a sampler has 0 to 2^62 batches, not ", sampler.batches);
    }
    if (options.order != Order::sequential || max_tokens || dataset.mix_order() != nullptr) {
      fail("a sampler chooses the batches itself, so it takes no order, max_tokens or mix");
    }
  } else if (sampler.batches != 0) {
    fail("the sampler has batches, but no function that draws them");
  }
  if (max_tokens) {
    if (*max_tokens < 1) fail("max_tokens must be at least 1, but it is ", *max_tokens);
    // The default of one row would leave the budget nothing to do.
    limits_rows = batch_size > 1;
    if (!limits_rows) batch_size = *max_tokens;
  }
  if (shuffles_batches || has_sampler() || dataset.changes_with_epoch())
    refuse_forgotten(shard, same_batches);
}

std::string ScheduleSpec::name(std::int64_t lanes) const {
  if (has_sampler()) return "sampler";
  std::string text = order.name;
  if (order.order == Order::streamed) {
    text += lanes == shuffled_whole ? " whole" : concat(" in ", lanes, " lanes");
  }
  if (!max_tokens) return text;
  return concat(text, ", in batches of at most ", batch_size, " rows and ", *max_tokens, " tokens");
}

std::int64_t ScheduleSpec::step_size() const {
  std::int64_t ordinals = 0;
  const bool is_huge = __builtin_mul_overflow(batch_size, shard.world_size, &ordinals);
  return is_huge ? most_examples + 1 : std::min(ordinals, most_examples + 1);
}

std::unique_ptr<const Schedule> make_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                              std::int64_t epoch) {
  if (epoch < 0) fail("an epoch cannot be negative, but it is ", epoch);
  const std::int64_t size = dataset.size();
  if (size < 0 || size > most_examples) fail("a dataset has 0 to 2^62 examples, not ", size);
  spec.order.check_size(size);
  if (spec.has_sampler()) return sampler_schedule(spec, epoch, size);
  return spec.max_tokens ? budget_schedule(spec, dataset, epoch, size)
                         : even_schedule(spec, dataset, epoch, size);
}

}  // namespace hodcart::detail
