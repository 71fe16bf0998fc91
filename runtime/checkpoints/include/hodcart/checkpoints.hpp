#pragma once

// The checkpoints of a training run on any number of ranks, in a folder that they all see.

#include <hodcart/params.hpp>
#include <hodcart/shard.hpp>

namespace hodcart {

struct CheckpointOptions {
  /// How many finished steps stay. By default all do.
  std::optional<int> keep{};
  /// Under a launcher that has started several ranks, leaving it out is an error.
  Shard shard{.is_chosen = false};
};

/// A step that every rank finished. Its tensors are on the CPU.
struct Checkpoint {
  std::int64_t step = 0;
  Value state{};
  /// What this rank saved as its own. It is none if the number of ranks has changed.
  Value own{};
};

/// Each rank makes one, and all save the same steps. One thread at a time may use it. Each method
/// first waits for this rank's previous save, and throws Error if that failed.
class Checkpoints {
 public:
  /// Throws Error for a bad option.
  explicit Checkpoints(const std::filesystem::path& folder, const CheckpointOptions& options = {});
  Checkpoints(Checkpoints&&) noexcept;
  Checkpoints& operator=(Checkpoints&&) noexcept;
  /// Waits for the last save, and logs its error if no call has thrown that.
  ~Checkpoints();

  /// The newest step that every rank finished in one attempt, if there is one.
  [[nodiscard]] std::optional<Checkpoint> latest();

  /// Copies the values to the CPU, and writes them in the background. It waits for no other rank.
  /// `state` must be the same on all ranks, and only rank 0 reads it. Throws Error for a step below
  /// the newest finished one.
  void save(std::int64_t step, const Value& state, const Value& own = {});
  void wait();

 private:
  class Run;
  [[nodiscard]] Run& run() const;

  std::unique_ptr<Run> run_;
};

/// The state of the CPU's default generator, and of the current accelerator's if one is in use.
[[nodiscard]] Value random_state();
/// The accelerator's part goes to the current one, whichever it came from.
void set_random_state(const Value& state);

}  // namespace hodcart
