#include <hodcart/checkpoints.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/launcher.hpp>
#include <hodcart/detail/waits.hpp>
#include <hodcart/pool.hpp>

#include "attempt.hpp"
#include "folders.hpp"
#include "snapshot.hpp"

namespace hodcart {
namespace {

// The program may change its working folder later.
std::filesystem::path checked_folder(const std::filesystem::path& folder,
                                     const CheckpointOptions& options) {
  if (folder.empty()) detail::fail("the path of the checkpoints' folder is empty");
  detail::check_path(folder);
  if (options.keep && *options.keep < 1) detail::fail("keep is at least 1, not ", *options.keep);
  detail::check_shard(options.shard);
  detail::refuse_forgotten(options.shard, "save as if it were the only one");
  return std::filesystem::absolute(folder);
}

}  // namespace

class Checkpoints::Run {
 public:
  Run(const std::filesystem::path& folder, const CheckpointOptions& options)
      : folder_(checked_folder(folder, options)),
        keep_(options.keep),
        shard_(options.shard),
        steps_(folder_),
        attempt_(folder_, steps_, shard_) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    try {
      if (writing_.valid()) writing_.get();
    } catch (const std::exception& error) {
      detail::log_line(error.what());
    }
  }

  void wait() {
    using detail::WaitsEndWhen;
    // The check may run a handler of Python's, which may itself save or wait.
    while (WaitsEndWhen::is_watching() && writing_.valid() &&
           !writing_.wait_for(WaitsEndWhen::interval))
      WaitsEndWhen::check();
    if (writing_.valid()) writing_.get();
  }

  std::optional<Checkpoint> latest() {
    wait();
    steps_.refuse_unshared(shard_);
    for (std::optional<detail::SavedStep> saved = steps_.newest_finished(); saved;) {
      try {
        return read(*saved);
      } catch (const Error&) {
        // A run that is still going may have pruned it for a newer one.
        const std::optional<detail::SavedStep> now = steps_.newest_finished();
        if (now <= saved) throw;
        saved = now;
      }
    }
    return std::nullopt;
  }

  void save(std::int64_t step, const Value& state, const Value& own) {
    // Every rank counts a call, also one that fails, so that they go on naming their saves alike.
    const std::int64_t repeat = times_saved_[step]++;
    wait();
    check_step(step);
    const detail::SavedStep saved{step, attempt_.number_for_saving(), repeat, shard_.world_size};
    if (!writer_) writer_.emplace(PoolOptions{.workers = 1, .exit_timeout = longest_save});
    snapshot_ = snapshots_.take(Tuple{shard_.rank == 0 ? state : Value(), own});
    writing_ = writer_->submit([this, saved] { write(saved, std::exchange(snapshot_, {})); });
  }

 private:
  static constexpr std::chrono::hours longest_save{1};

  [[nodiscard]] Checkpoint read(const detail::SavedStep& saved) const {
    const LoadOptions on_cpu{.device = at::kCPU};
    Checkpoint checkpoint{.step = saved.step, .state = load(steps_.state_file(saved), on_cpu)};
    if (saved.ranks == shard_.world_size) {
      checkpoint.own = load(steps_.rank_file(saved, shard_.rank), on_cpu);
    }
    return checkpoint;
  }

  void check_step(std::int64_t step) const {
    const std::string folder = detail::printable(folder_.native());
    if (step < 0) detail::fail(folder, ": a step cannot be negative, but it is ", step);
    const std::optional<detail::SavedStep> newest = steps_.newest_finished();
    if (newest && step < newest->step) {
      detail::fail(folder, ": cannot save step ", step, ", since step ", newest->step,
                   " is finished there; resume from latest(), or use another folder");
    }
    steps_.refuse_unshared(shard_);
  }

  void write(const detail::SavedStep& saved, const Value& snapshot) {
    try {
      detail::make_folder(folder_ / saved.name());
      if (shard_.rank == 0) hodcart::save(snapshot[0], steps_.state_file(saved));
      hodcart::save(snapshot[1], steps_.rank_file(saved, shard_.rank));
    } catch (...) {
      steps_.withdraw(saved, shard_.rank);
      detail::fail("step ", saved.step,
                   " was not saved: ", detail::describe(std::current_exception()));
    }
    steps_.prune(keep_);
    if (const auto newest = steps_.newest_finished()) attempt_.forget_before(newest->attempt);
  }

  std::filesystem::path folder_;
  std::optional<int> keep_;
  Shard shard_;
  std::map<std::int64_t, std::int64_t> times_saved_;

  // While `writing_` is pending, its job alone uses these four.
  detail::Steps steps_;
  detail::Attempt attempt_;
  detail::Snapshots snapshots_;
  Value snapshot_;

  std::optional<Pool> writer_;
  Future<void> writing_;
};

Checkpoints::Checkpoints(const std::filesystem::path& folder, const CheckpointOptions& options)
    : run_(std::make_unique<Run>(folder, options)) {}
Checkpoints::Checkpoints(Checkpoints&&) noexcept = default;
Checkpoints& Checkpoints::operator=(Checkpoints&&) noexcept = default;
Checkpoints::~Checkpoints() = default;

Checkpoints::Run& Checkpoints::run() const {
  if (!run_) detail::fail("these Checkpoints were moved from");
  return *run_;
}

std::optional<Checkpoint> Checkpoints::latest() { return run().latest(); }

void Checkpoints::save(std::int64_t step, const Value& state, const Value& own) {
  run().save(step, state, own);
}

void Checkpoints::wait() { run().wait(); }

}  // namespace hodcart
