#pragma once

// Each save has a folder, whose files appear whole or not at all:
//
//     step-00000050-ranks-2-attempt-3.0/  state.pt  rank-0.pt  rank-1.pt
//
// The number after the dot counts the times that this attempt had saved the step before. A save is
// finished once all its files are there.

#include <filesystem>
#include <hodcart/shard.hpp>
#include <set>
#include <vector>

namespace hodcart::detail {

/// They sort from the oldest to the newest.
struct SavedStep {
  [[nodiscard]] std::string name() const;
  auto operator<=>(const SavedStep&) const = default;

  std::int64_t step = 0;
  std::int64_t attempt = 0;
  std::int64_t repeat = 0;
  std::int64_t ranks = 1;
};

/// The saves in a run's folder.
class Steps {
 public:
  explicit Steps(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::filesystem::path state_file(const SavedStep& saved) const;
  [[nodiscard]] std::filesystem::path rank_file(const SavedStep& saved, int rank) const;

  /// Finished or not, with the newest first.
  [[nodiscard]] std::vector<SavedStep> list() const;
  [[nodiscard]] bool is_finished(const SavedStep& saved) const;
  [[nodiscard]] std::optional<SavedStep> newest_finished() const;

  /// Throws Error if, since the last attempt that finished anything, this rank has saved many steps
  /// and another none.
  void refuse_unshared(const Shard& shard) const;

  /// Removes the finished steps past the newest `keep`, and what can no longer be finished.
  void prune(std::optional<int> keep);
  /// Removes this rank's files of a save that failed.
  void withdraw(const SavedStep& saved, int rank) const;

 private:
  struct Parts {
    bool has_state = false;
    std::set<std::int64_t> ranks{};
    std::vector<std::string> files{};  // Those too that a kill left half written.
  };

  [[nodiscard]] Parts parts_of(const SavedStep& saved) const;
  void remove(const SavedStep& saved) const;

  std::filesystem::path folder_;
  std::set<SavedStep> kept_;  // Known to be finished, so that pruning need not list them again.
};

}  // namespace hodcart::detail
