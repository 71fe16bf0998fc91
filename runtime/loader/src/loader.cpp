#include <hodcart/detail/describe.hpp>
#include <hodcart/loader.hpp>

#include "pass.hpp"

namespace hodcart {
namespace detail {
namespace {

std::optional<Cursor> checked_start(const EpochPlan& plan, const Value& position) {
  const std::optional<Cursor> start = plan.resume(position);
  if (start) plan.schedule().check_equal_steps(*start);
  return start;
}

// The caller may go on to change the position that it passed.
Value shallow_copy(const Value& position) {
  if (position.is_none()) return {};
  Dict copy;
  for (const auto& [key, value] : position.as<Dict>()) copy.set(key, value);
  return copy;
}

}  // namespace
}  // namespace detail

const Batch& Epoch::iterator::operator*() const { return pass_->current(); }

Epoch::iterator& Epoch::iterator::operator++() {
  pass_->advance();
  return *this;
}

bool Epoch::iterator::operator==(std::default_sentinel_t /*end*/) const {
  return !pass_ || pass_->is_over();
}

Epoch::iterator Epoch::begin() const {
  const auto plan = loader_->plan(epoch_, position_);
  return iterator(
      std::make_shared<detail::Pass>(loader_, plan, detail::checked_start(*plan, position_)));
}

std::int64_t Epoch::size() const {
  const auto plan = loader_->plan(epoch_, position_);
  const std::optional<detail::Cursor> start = detail::checked_start(*plan, position_);
  return start ? plan->schedule().steps_from(*start) : 0;
}

Dict Epoch::position() const {
  const auto plan = loader_->plan(epoch_, position_);
  const std::optional<detail::Cursor> start = detail::checked_start(*plan, position_);
  if (!start) return detail::shallow_copy(position_).as<Dict>();
  return detail::position_of(*plan->heading_at(*start), *start);
}

Loader::Loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options)
    : state_(std::make_shared<detail::LoaderState>(std::move(dataset), std::move(options))) {}

Epoch Loader::epoch(std::int64_t epoch, const Value& position) const {
  const auto plan = state_->plan(epoch, position);
  detail::checked_start(*plan, position);
  if (!position.is_none()) state_->keep_mixing(*plan, detail::epoch_of(position));
  return {state_, epoch, detail::shallow_copy(position)};
}

Batch Loader::batch(std::int64_t epoch, std::int64_t index) const {
  const auto started = detail::Clock::now();
  const auto plan = state_->plan(epoch);
  const std::optional<detail::Step> step = plan->schedule().step_numbered(index);
  if (!step) {
    detail::fail("there is no batch ", index, ": epoch ", epoch, " has ",
                 plan->schedule().steps_from({}), ", counted from 0");
  }
  plan->schedule().check_equal_steps({});
  std::int64_t skipped = 0;
  Batch batch = detail::BatchWork(*state_, plan, *step).deliver(skipped);
  state_->stats.add_reading(detail::Clock::now() - started, {});
  return batch;
}

std::int64_t Loader::size() const {
  if (state_->spec.max_tokens) {
    detail::fail("with max_tokens, epochs differ in their number of batches; ask epoch(e).size()");
  }
  return epoch(0).size();
}

LoaderStats Loader::stats() const { return state_->stats.report(state_->workers); }

}  // namespace hodcart
