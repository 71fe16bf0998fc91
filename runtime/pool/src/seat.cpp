#include "seat.hpp"

#include "running_job.hpp"

namespace hodcart::detail {

Seat::Absence::Absence(Seat& seat, const Wait& reason)
    : wait(reason), job(RunningJob::innermost()), seat_(seat) {
  const Lock lock(seat_.mutex_);
  seat_.absences_.push_back(*this);
  seat_.stand_up();
}

Seat::Absence::~Absence() {
  Lock lock(seat_.mutex_);
  seat_.sit_down(lock);
  seat_.absences_.erase(seat_.absences_.iterator_to(*this));
}

void Seat::stand_up() {
  is_taken_ = false;
  vacated_.notify_all();
}

void Seat::sit_down(Lock& lock) {
  const std::uint64_t turn = turns_given_++;
  while (is_taken_ || turns_taken_ != turn) vacated_.wait(lock);
  ++turns_taken_;
  ++sittings_;
  is_taken_ = true;
}

std::optional<std::uint64_t> Seat::inspect_if_empty(c10::function_ref<void(const Absence&)> visit) {
  const Lock lock(mutex_);
  if (is_taken_ || turns_given_ != turns_taken_ || absences_.empty()) return std::nullopt;
  for (const Absence& absence : absences_) visit(absence);
  return sittings_;
}

bool Seat::lend(std::uint64_t inspected) {
  const Lock lock(mutex_);
  if (sittings_ != inspected || turns_given_ != turns_taken_) return false;
  ++sittings_;
  is_taken_ = true;
  guests_.fetch_add(1, std::memory_order_relaxed);
  return true;
}

void Seat::end_loan() {
  const Lock lock(mutex_);
  guests_.fetch_sub(1, std::memory_order_relaxed);
  stand_up();
}

bool Seat::is_wanted() {
  const Lock lock(mutex_);
  return turns_given_ != turns_taken_;
}

bool Seat::is_absent(std::uint64_t serial) {
  const Lock lock(mutex_);
  for (const Absence& absence : absences_) {
    for (const RunningJob* job = absence.job; job != nullptr; job = job->outer) {
      if (job->serial == serial) return true;
    }
  }
  return false;
}

// With no guest left, nobody is absent, and so the seat cannot be lent again meanwhile.
[[gnu::noinline]] void Seat::wait_for_guests() {
  Lock lock(mutex_);
  stand_up();
  while (has_guests()) vacated_.wait(lock);
  sit_down(lock);
}

}  // namespace hodcart::detail
