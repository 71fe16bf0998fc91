#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/launcher.hpp>
#include <hodcart/parallel_batch_loader.hpp>

#include "pass.hpp"

namespace hodcart {

using detail::LoaderState;

struct ParallelBatchLoader::State {
  std::shared_ptr<LoaderState>& loader() { return is_training ? training : evaluation; }
  auto plan() { return loader()->plan(is_training ? training_epoch : 0); }

  void set_mode(bool to_training) {
    pass.reset();
    go_to(0);
    is_training = to_training;
  }

  void go_to(std::int64_t ordinal) {
    if (is_training && ordinal < next_ordinal) ++training_epoch;
    if (ordinal != next_ordinal) pass.reset();
    next_ordinal = ordinal;
  }

  /// Moves the pass to the batch at `next_place`. Returns null if the epoch has none.
  detail::Pass* seek() {
    try {
      if (pass) pass->advance();
    } catch (...) {
      pass.reset();  // It has moved on, so a second try would pass over a batch.
      throw;
    }
    if (!pass) pass.emplace(loader(), plan(), detail::Cursor{next_ordinal});
    if (!pass->is_over()) return &*pass;
    pass.reset();
    return nullptr;
  }

  Batch take(detail::Pass& at) {
    next_ordinal = at.step_end().next;
    return at.current();
  }

  Shard shard;
  std::shared_ptr<LoaderState> training;
  std::shared_ptr<LoaderState> evaluation;
  bool is_training = false;
  std::int64_t training_epoch = 0;
  std::int64_t next_ordinal = 0;
  std::optional<detail::Pass> pass;  // At the batch that ends at next_place.
};

ParallelBatchLoader::ParallelBatchLoader(std::shared_ptr<const Dataset> training,
                                         std::shared_ptr<const Dataset> evaluation,
                                         const ParallelBatchLoaderOptions& options)
    : state_(std::make_unique<State>()) {
  state_->shard = options.shard;
  LoaderOptions chosen{.batch_size = options.evaluation_batch_size,
                       .seed = options.seed,
                       .shard = {options.shard.rank, options.shard.world_size},
                       .pool = std::make_shared<Pool>(options.threads)};
  state_->evaluation = std::make_shared<LoaderState>(std::move(evaluation), chosen);
  chosen.batch_size = options.training_batch_size;
  const bool is_mix = detail::present(training).mix_order() != nullptr;
  chosen.order = is_mix ? Order::shuffled : Order::with_replacement;
  state_->training = std::make_shared<LoaderState>(std::move(training), chosen);
}

ParallelBatchLoader::ParallelBatchLoader(ParallelBatchLoader&&) noexcept = default;
ParallelBatchLoader& ParallelBatchLoader::operator=(ParallelBatchLoader&&) noexcept = default;
ParallelBatchLoader::~ParallelBatchLoader() = default;

void ParallelBatchLoader::training() {
  detail::refuse_forgotten(state_->shard, detail::same_batches);
  state_->set_mode(true);
}

void ParallelBatchLoader::evaluate() { state_->set_mode(false); }
bool ParallelBatchLoader::is_training() const { return state_->is_training; }

void ParallelBatchLoader::set_batch_size(std::int64_t batch_size) {
  if (batch_size == this->batch_size()) return;
  std::shared_ptr<LoaderState>& loader = state_->loader();
  LoaderOptions options = loader->options;
  options.batch_size = batch_size;
  loader = std::make_shared<LoaderState>(loader->dataset, std::move(options));
  state_->pass.reset();
}

std::int64_t ParallelBatchLoader::batch_size() const { return state_->loader()->spec.batch_size; }
std::int64_t ParallelBatchLoader::num_batches() const {
  return state_->plan()->schedule().steps_from({});
}
std::int64_t ParallelBatchLoader::num_examples() const { return state_->plan()->schedule().size; }

Batch ParallelBatchLoader::get_batch(std::int64_t index) {
  if (const auto step = state_->plan()->schedule().step_numbered(index)) {
    state_->go_to(step->start.next);
    // A pass that is over may be older than the dataset's present size, so it is tried afresh.
    for (int tries = 0; tries < 2; ++tries) {
      if (detail::Pass* pass = state_->seek()) return state_->take(*pass);
    }
  }
  detail::fail("there is no batch ", index, ": this mode has ", num_batches(), ", counted from 0");
}

Batch ParallelBatchLoader::next() {
  detail::Pass* pass = state_->seek();
  return pass == nullptr ? get_batch(0) : state_->take(*pass);
}

}  // namespace hodcart
