#include "attempt.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/utsname.h>

#include <algorithm>

#include "folders.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view beside_name = "beside";

// A lock on a folder is seen only on the machine that took it.
std::string open_name() {
  utsname system{};
  uname(&system);
  return concat("open-on-", &system.nodename[0]);
}

bool is_there(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

std::string Attempt::Marker::name() const {
  return fmt::format("attempt-{}-ranks-{}-rank-{}", attempt, ranks, rank);
}

Attempt::Attempt(const std::filesystem::path& folder, const Steps& steps, const Shard& shard)
    : markers_folder_(folder / ".attempts"), steps_(steps), shard_(shard) {
  try {
    if (shard_.world_size > 1) join();
  } catch (const Error&) {
    number_ = 0;
  }
}

Attempt::~Attempt() {
  if (!lock_.is_open() || getpid() != process_) return;
  try {
    // A rank that was alone and saved nothing only came to read.
    const auto is_ours = [&](const auto& entry) { return entry.attempt == number_; };
    if (std::ranges::none_of(steps_.list(), is_ours) &&
        std::ranges::count_if(markers(), is_ours) == 1) {
      remove(own_marker(number_));
    } else {
      rmdir((markers_folder_ / own_marker(number_).name() / open_name()).c_str());
    }
  } catch (const std::exception&) {
    return;  // The marker then looks like that of a rank that was killed, which does no harm.
  }
}

Attempt::Marker Attempt::own_marker(std::int64_t attempt) const {
  return {attempt, shard_.world_size, shard_.rank};
}

std::set<Attempt::Marker> Attempt::markers() const {
  std::set<Marker> all;
  for (const std::string& name : names_in_folder(markers_folder_)) {
    const auto numbers = numbers_in_name(name, 3);
    if (!numbers) continue;
    const Marker marker{numbers->at(0), numbers->at(1), numbers->at(2)};
    if (marker.name() == name) all.insert(marker);
  }
  return all;
}

// The test takes a shared lock, so that two ranks that test at once do not see each other.
bool Attempt::is_locked(const Marker& marker) const {
  const Descriptor folder = open_folder(markers_folder_ / marker.name());
  return folder.is_open() && flock(folder.get(), LOCK_SH | LOCK_NB) != 0;
}

// A rank locks before it opens, and closes before it unlocks.
bool Attempt::was_killed(const Marker& marker) const {
  const std::filesystem::path open = markers_folder_ / marker.name() / open_name();
  return is_there(open) && !is_locked(marker) && is_there(open);
}

std::int64_t Attempt::number_to_join(const std::set<Marker>& all) const {
  std::int64_t newest = all.empty() ? 0 : all.rbegin()->attempt;
  bool is_over = false;
  // Markers may have been lost, as when only the steps were copied.
  for (const SavedStep& saved : steps_.list()) {
    if (saved.attempt > newest) is_over = false;
    newest = std::max(newest, saved.attempt);
    if (saved.attempt == newest && is_there(steps_.rank_file(saved, shard_.rank))) is_over = true;
  }
  bool has_members = false;
  for (const Marker& marker : all) {
    if (marker.attempt != newest || marker.ranks != shard_.world_size) continue;
    has_members = true;
    is_over = is_over || marker.rank == shard_.rank || was_killed(marker);
  }
  return has_members && !is_over ? newest : newest + 1;
}

void Attempt::join() {
  if (lock_.is_open()) remove(own_marker(number_));
  lock_ = Descriptor();
  number_ = 0;
  const std::set<Marker> all = markers();
  std::int64_t number = number_to_join(all);
  if (shard_.world_size > 1) {
    const bool is_beside = std::ranges::any_of(all, [&](const Marker& marker) {
      return marker == own_marker(marker.attempt) && is_locked(marker);
    });
    while (!make_folder(markers_folder_ / own_marker(number).name())) ++number;
    const std::filesystem::path own = markers_folder_ / own_marker(number).name();
    if (is_beside) make_folder(own / beside_name);
    lock_ = open_folder(own);
    if (flock(lock_.get(), LOCK_EX) == 0) make_folder(own / open_name());
  }
  number_ = number;
}

bool Attempt::has_been_left(const std::set<Marker>& all) const {
  return std::ranges::any_of(all, [&](const Marker& later) {
    return later.attempt > number_ && later.ranks == shard_.world_size &&
           !all.contains(own_marker(later.attempt)) &&
           !is_there(markers_folder_ / later.name() / beside_name);
  });
}

std::int64_t Attempt::number_for_saving() {
  if (number_ != 0 && !is_settled_) {
    const std::optional<SavedStep> finished = steps_.newest_finished();
    is_settled_ = finished && finished->attempt == number_;
  }
  if (number_ == 0 || (!is_settled_ && shard_.world_size > 1 && has_been_left(markers()))) join();
  return number_;
}

void Attempt::remove(const Marker& marker) const {
  std::error_code ignored;  // An old marker does no harm.
  std::filesystem::remove_all(markers_folder_ / marker.name(), ignored);
}

void Attempt::forget_before(std::int64_t attempt) const {
  for (const Marker& marker : markers()) {
    if (marker.attempt < attempt) remove(marker);
  }
}

}  // namespace hodcart::detail
