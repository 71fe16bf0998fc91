#pragma once

// An attempt is one launch of all the ranks. A step counts only if they all saved it in the same
// attempt, so they must agree on its number, through the folder alone. Each leaves a marker:
//
//     .attempts/attempt-3-ranks-2-rank-0/   locked while that rank lives
//         open-on-HOST/                     until it ends in good order
//         beside/                           if the rank was still in an earlier attempt
//
// A rank joins the newest attempt of its size, unless it has been in that one before or sees that
// a member was killed; otherwise it begins the next. So a launch that died before all its ranks had
// arrived may still draw in some ranks of the next. They move on when they save, once they see that
// a later attempt of their size waits for them.

#include <hodcart/detail/descriptor.hpp>

#include "steps.hpp"

namespace hodcart::detail {

class Attempt {
 public:
  /// Joins at once, since a rank that is killed before its first save was a member too. In a folder
  /// that cannot be written it waits for `number_for_saving` to say so.
  Attempt(const std::filesystem::path& folder, const Steps& steps, const Shard& shard);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  [[nodiscard]] std::int64_t number_for_saving();
  /// Removes the markers of attempts before that one.
  void forget_before(std::int64_t attempt) const;

 private:
  struct Marker {
    [[nodiscard]] std::string name() const;
    auto operator<=>(const Marker&) const = default;

    std::int64_t attempt;
    std::int64_t ranks;
    std::int64_t rank;
  };

  [[nodiscard]] std::set<Marker> markers() const;
  [[nodiscard]] bool is_locked(const Marker& marker) const;
  [[nodiscard]] bool was_killed(const Marker& marker) const;
  [[nodiscard]] bool has_been_left(const std::set<Marker>& all) const;
  [[nodiscard]] std::int64_t number_to_join(const std::set<Marker>& all) const;
  [[nodiscard]] Marker own_marker(std::int64_t attempt) const;
  void join();
  void remove(const Marker& marker) const;

  std::filesystem::path markers_folder_;
  const Steps& steps_;
  Shard shard_;
  std::int64_t number_ = 0;  // 0 until it has joined.
  bool is_settled_ = false;  // A step is finished in it, so all its members are real.
  Descriptor lock_;
  pid_t process_ = getpid();  // The child of a fork leaves the marker alone.
};

}  // namespace hodcart::detail
