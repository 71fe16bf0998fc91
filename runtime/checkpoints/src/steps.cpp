#include "steps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "folders.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view state_name = "state.pt";

std::string rank_name(std::int64_t rank) { return fmt::format("rank-{}.pt", rank); }

// Where files cannot be made without a name, `save` writes to one of these first.
bool is_half_written(std::string_view name) {
  return name.starts_with(".hodcart-") && name.ends_with(".tmp");
}

}  // namespace

std::string SavedStep::name() const {
  return fmt::format("step-{:08}-ranks-{}-attempt-{}.{}", step, ranks, attempt, repeat);
}

std::filesystem::path Steps::state_file(const SavedStep& saved) const {
  return folder_ / saved.name() / state_name;
}

std::filesystem::path Steps::rank_file(const SavedStep& saved, int rank) const {
  return folder_ / saved.name() / rank_name(rank);
}

std::vector<SavedStep> Steps::list() const {
  std::vector<SavedStep> saves;
  for (const std::string& name : names_in_folder(folder_)) {
    const auto numbers = numbers_in_name(name, 4);
    if (!numbers) continue;
    const SavedStep saved{.step = numbers->at(0),
                          .attempt = numbers->at(2),
                          .repeat = numbers->at(3),
                          .ranks = numbers->at(1)};
    if (saved.ranks > 0 && saved.name() == name) saves.push_back(saved);
  }
  std::ranges::sort(saves, std::greater());
  return saves;
}

Steps::Parts Steps::parts_of(const SavedStep& saved) const {
  Parts parts;
  for (const std::string& name : names_in_folder(folder_ / saved.name())) {
    const auto rank = numbers_in_name(name, 1);
    const bool is_of_rank = rank && rank->front() < saved.ranks && name == rank_name(rank->front());
    if (is_of_rank) parts.ranks.insert(rank->front());
    if (name == state_name) parts.has_state = true;
    if (is_of_rank || name == state_name || is_half_written(name)) parts.files.push_back(name);
  }
  return parts;
}

bool Steps::is_finished(const SavedStep& saved) const {
  const Parts parts = parts_of(saved);
  return parts.has_state && std::ssize(parts.ranks) == saved.ranks;
}

std::optional<SavedStep> Steps::newest_finished() const {
  for (const SavedStep& saved : list()) {
    if (is_finished(saved)) return saved;
  }
  return std::nullopt;
}

void Steps::refuse_unshared(const Shard& shard) const {
  constexpr std::size_t most_steps_alone = 8;
  const std::optional<SavedStep> finished = newest_finished();
  std::set<std::int64_t> own_steps;
  std::set<std::int64_t> ranks;
  for (const SavedStep& saved : list()) {
    if (saved.ranks != shard.world_size || (finished && saved.attempt <= finished->attempt))
      continue;
    Parts parts = parts_of(saved);
    if (parts.ranks.contains(shard.rank)) own_steps.insert(saved.step);
    ranks.merge(parts.ranks);
  }
  if (own_steps.size() < most_steps_alone || std::ssize(ranks) == shard.world_size) return;
  int silent = 0;
  while (ranks.contains(silent)) ++silent;
  fail_system(
      printable(folder_.native()), ": rank ", shard.rank, " has saved ", own_steps.size(),
      " steps here and rank ", silent,
      " none, so the folder may not be shared. Give all ranks one folder, and call save on each; "
      "then remove the unfinished steps from ",
      *own_steps.begin(), " to ", *own_steps.rbegin());
}

// Other ranks remove the same files, and a file of the user's keeps its folder.
void Steps::remove(const SavedStep& saved) const {
  const std::filesystem::path folder = folder_ / saved.name();
  for (const std::string& name : parts_of(saved).files) {
    if (unlink((folder / name).c_str()) == 0 || errno == ENOENT || errno == ESTALE) continue;
    fail_with_errno(printable((folder / name).native()) + ": cannot remove this old file");
  }
  rmdir(folder.c_str());
}

void Steps::withdraw(const SavedStep& saved, int rank) const {
  // If only the flush failed, the save may be finished, and other ranks may have pruned for it.
  if (std::error_code unknown; exists(rank_file(saved, rank), unknown) || unknown) return;
  if (rank == 0) unlink(state_file(saved).c_str());
  if (saved.ranks == 1) rmdir((folder_ / saved.name()).c_str());
}

void Steps::prune(std::optional<int> keep) {
  const std::optional<SavedStep> newest = newest_finished();
  if (!newest) return;
  // Nothing old may go until a power cut can no longer undo the new.
  flush_folder(folder_ / newest->name());
  flush_folder(folder_);

  std::set<SavedStep> kept{*newest};
  for (const SavedStep& saved : list()) {
    if (saved > *newest) {
      if (saved.attempt < newest->attempt && !is_finished(saved)) remove(saved);
    } else if (saved < *newest) {
      const bool is_wanted =
          saved.step != kept.begin()->step && (!keep || std::ssize(kept) < *keep);
      if (is_wanted && (kept_.contains(saved) || is_finished(saved))) {
        kept.insert(saved);
      } else {
        remove(saved);
      }
    }
  }
  kept_ = std::move(kept);
}

}  // namespace hodcart::detail
