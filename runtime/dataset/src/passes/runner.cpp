#include "runner.hpp"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/block_pins.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/pool_access.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/detail/waits.hpp>
#include <ranges>

namespace hodcart::detail {
namespace {

using PassClock = std::chrono::steady_clock;
constexpr auto first_report = std::chrono::seconds(10);
constexpr auto later_reports = std::chrono::seconds(30);

int workers_for(const Dataset& dataset, const PassOptions& options) {
  if (options.max_skipped < 0) {
    fail("max_skipped cannot be negative, but it is ", options.max_skipped);
  }
  if (options.workers) return *options.workers;
  if (dataset.makes_batches()) return 0;
  return static_cast<int>(std::clamp<std::int64_t>(dataset.size(), 0, default_workers()));
}

}  // namespace

PassRunner::PassRunner(const PassWork& work, const PassOptions& options)
    : work_(work),
      options_(options),
      schema_(std::make_shared<const Schema>(work.fields)),
      size_(work.dataset.size()),
      blocks_(checked_blocks(work.dataset)),
      next_report_(PassClock::now() + first_report),
      pool_(workers_for(work.dataset, options)) {
  refuse_mix(work.dataset, work.name);
  if (size_ < 0) fail(work.name, " cannot take a dataset whose size is ", size_);
  recheck_files();
  BlockCache::update_shared_budget();
}

template <class Positions>
PassChunk PassRunner::compute(const Positions& positions, FillContext& context,
                              std::int64_t most_failures) const {
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const WaitsEndWhen over([this] { return is_stopped_.load() || is_process_exiting(); });
  const PassClock::time_point started = PassClock::now();
  PassChunk chunk{{std::make_shared<ExampleBlock>(schema_)}};
  ExampleReader reader(work_.dataset, context);
  BlockPins pins;  // NOLINT(misc-const-correctness): the sources change it.
  for (const std::int64_t position : positions) {
    if (is_stopped_.load(std::memory_order_relaxed)) break;
    const std::int64_t index = is_in_order() ? position : blocks_->examples[position];
    try {
      if (!work_.add(reader, index, *chunk.part.results)) continue;
      std::memcpy(chunk.part.indices.extend(sizeof(index)), &index, sizeof(index));
    } catch (...) {
      const std::exception_ptr cause = std::current_exception();
      std::string name = reader.cursor().name_behind(cause);
      if (name.empty()) name = work_.dataset.name_of(index);
      chunk.failures.push_back({index, describe(cause), cause, std::move(name)});
      if (std::ssize(chunk.failures) > most_failures || !is_fault_of_example(cause)) break;
    }
  }
  chunk.time = PassClock::now() - started;
  return chunk;
}

void PassRunner::refuse_random(const FillContext& context) const {
  if (work_.advice_against_random.empty() || !context.has_drawn) return;
  fail(work_.name,
       " cannot take a dataset that draws random numbers, since every epoch would get "
       "the first one's; ",
       work_.advice_against_random);
}

std::vector<PassChunk> PassRunner::sample(const std::vector<std::vector<std::int64_t>>& positions,
                                          FillContext& context) {
  std::vector<std::optional<PassChunk>> computed(positions.size());
  {
    std::vector<Future<void>> jobs;
    const auto end_jobs = c10::make_scope_exit([&] {
      if (!jobs.empty() && jobs.back().valid()) is_stopped_ = true;
      for (Future<void>& job : jobs) abandon(job);
    });
    jobs.reserve(positions.size());
    for (std::size_t i = 0; i < positions.size(); ++i) {
      jobs.push_back(pool_.submit(
          share([&, i] { computed[i].emplace(compute(positions[i], context, size_)); })));
    }
    for (Future<void>& job : jobs) {
      wait_for_job_unless_over(job);
      job.get();
    }
  }
  refuse_random(context);
  std::vector<PassChunk> chunks;
  for (std::optional<PassChunk>& chunk : computed) {
    if (!chunk->failures.empty() && !is_fault_of_example(chunk->failures.back().cause)) {
      BadExamplePolicy{OnError::fail, 0, {}}.apply(chunk->failures.back(), skipped_,
                                                   [] { return Dict(); });
    }
    chunks.push_back(std::move(*chunk));
  }
  return chunks;
}

void PassRunner::split_by_blocks(PassRange range, std::deque<Piece>& pieces) const {
  while (range.begin < range.end) {
    Piece piece{.range = range};
    if (blocks_) {
      piece.block = &*std::ranges::upper_bound(blocks_->list, range.begin, {}, &Block::end);
      piece.range.end = std::min(range.end, piece.block->end);
      piece.ends_block = piece.range.end == piece.block->end;
    }
    piece.ends_range = piece.range.end == range.end;
    pieces.push_back(piece);
    range.begin = piece.range.end;
  }
}

// A chunk should be long beside a job's cost, but hold little memory and leave no worker waiting.
void PassRunner::adapt_chunks(const PassChunk& chunk, std::int64_t examples) {
  constexpr double most_bytes = 1 << 20;
  constexpr std::chrono::duration<double> most_time = std::chrono::milliseconds(20);
  const auto bytes = static_cast<double>(chunk.part.results->bytes() + chunk.part.indices.size());
  const double fullness = std::max({bytes / most_bytes, chunk.time / most_time, 1.0 / 16});
  const auto fitting = static_cast<std::int64_t>(static_cast<double>(examples) / fullness);
  // A short chunk at the end of a block says nothing against the present size.
  if (fullness > 1 || fitting > chunk_examples_) {
    chunk_examples_ = std::max(
        {fitting, fullness > 1 && bytes <= most_bytes ? chunk_examples_ / 2 : 0, std::int64_t{1}});
  }
}

// An example that fails here is reported when it is read.
void PassRunner::fetch_ahead(Piece& piece, Fetching& fetching) const try {
  constexpr std::int64_t examples_ahead = 512;
  if (!has_used_stores()) return;
  const std::int64_t end = std::min(piece.range.end, piece.range.begin + examples_ahead);
  for (piece.fetched = std::max(piece.fetched, piece.range.begin); piece.fetched < end;
       ++piece.fetched)
    work_.dataset.fetch_ahead(is_in_order() ? piece.fetched : blocks_->examples[piece.fetched], 0,
                              fetching);
} catch (const Error&) {
  ++piece.fetched;
}

void PassRunner::count_done(std::int64_t examples) {
  done_ += examples;
  if (options_.progress) return options_.progress(done_, size_);
  if (PassClock::now() < next_report_ || done_ == size_) return;
  next_report_ = PassClock::now() + later_reports;
  log_line(work_.name, " has done ", done_, " of ", size_, " examples");
}

void PassRunner::run(c10::function_ref<std::optional<PassRange>()> next,
                     c10::function_ref<void(PassChunk&, bool)> take) {
  struct Job {
    Piece piece;
    std::optional<PassChunk> chunk{};
    Future<void> end{};
  };
  const std::size_t workers = pool_.workers();
  const BadExamplePolicy policy{options_.on_error, options_.max_skipped, options_.on_skip};
  const std::int64_t most_failures = policy.on_error == OnError::skip ? policy.max_skipped : 0;
  const bool decodes = blocks_ && std::ranges::any_of(blocks_->list, [](const Block& block) {
                         return block.cache != nullptr;
                       });
  FillContext context(0);
  Fetching fetching;
  DecodingAhead decoding(pool_);
  std::deque<Piece> pieces;
  std::deque<Job> jobs;
  const auto end_jobs = c10::make_scope_exit([&] {
    is_stopped_ = !jobs.empty();
    for (Job& job : jobs) abandon(job.end);
  });

  // Each worker may be decoding a block, so that many pieces are known ahead.
  const std::size_t pieces_ahead = decodes ? workers + 1 : 1;
  bool has_more = true;
  const auto start_job = [&] {
    while (has_more && pieces.size() < pieces_ahead) {
      const std::optional<PassRange> range = next();
      has_more = range.has_value();
      if (range) split_by_blocks(*range, pieces);
    }
    if (pieces.empty()) return false;
    for (std::size_t i = 0; decodes && i < std::min(pieces_ahead, pieces.size()); ++i) {
      decoding.expect(*pieces[i].block);
    }
    for (Piece& piece : pieces) fetch_ahead(piece, fetching);
    Job& job = jobs.emplace_back(Job{pieces.front()});
    if (const std::int64_t end = job.piece.range.begin + chunk_examples_;
        end < job.piece.range.end) {
      job.piece = {{job.piece.range.begin, end}};
      pieces.front().range.begin = end;
    } else {
      pieces.pop_front();
    }
    job.end = pool_.submit(share([&, own = &job] {
      const auto [begin, end] = own->piece.range;
      own->chunk.emplace(compute(std::views::iota(begin, end), context, most_failures));
    }));
    return true;
  };

  while (true) {
    while (jobs.size() <= 4 * workers && start_job()) continue;
    if (jobs.empty()) return;
    Job& job = jobs.front();
    WaitsEndWhen::check();
    wait_for_job_unless_over(job.end);
    job.end.get();
    refuse_random(context);
    for (const SkippedExample& failure : job.chunk->failures) {
      policy.apply(failure, skipped_, [] { return Dict(); });
    }
    const std::int64_t examples = job.piece.range.end - job.piece.range.begin;
    adapt_chunks(*job.chunk, examples);
    if (job.piece.ends_block) {
      const Block& block = *job.piece.block;
      decoding.leave(block);
      if (work_.replaces_dataset && block.cache) block.cache->drop_if_read(block.number);
    }
    take(*job.chunk, job.piece.ends_range);
    jobs.pop_front();
    count_done(examples);
  }
}

}  // namespace hodcart::detail
