#include "fetcher.hpp"

#include <bit>

#include "per_process.hpp"
#include "segment.hpp"

namespace hodcart::detail {
namespace remote {
namespace {

using FetchClock = std::chrono::steady_clock;

/// One connection takes about as long for this much as a store takes to answer.
constexpr std::int64_t most_request_pages = 256;
constexpr int most_requests = 128;
constexpr std::int64_t most_pages_in_flight = (128 << 20) / page_bytes;

/// As much of the start as one request takes.
Pages first_request_of(Pages pages) {
  const std::int64_t segment_end = (pages.first / segment_pages + 1) * segment_pages;
  return {pages.first, std::min({pages.end, pages.first + most_request_pages, segment_end})};
}

/// Pages that a thread waits for.
struct Demand {
  char* place_of(Pages part) { return &bytes[(part.first - pages.first) * page_bytes]; }
  void count_done(std::int64_t count) {
    left -= count;
    if (count > 0 && left == 0) end.set_value();
  }
  void give_up(const std::exception_ptr& error) {
    if (std::exchange(left, -1) > 0) end.set_exception(error);
  }

  Pages pages;
  std::string bytes;
  std::int64_t left = pages.size();
  std::promise<void> end{};
};

/// Only the thread of the requests uses it.
class Fetcher {
 public:
  void add_list(const std::weak_ptr<WantList>& list) {
    lists_.push_back(list);
    fill_slots_soon();
  }
  void add_soon(const std::weak_ptr<RemoteObject>& object, Pages pages) {
    soon_.emplace_back(object, pages);
    fill_slots_soon();
  }
  void add_demand(const RemoteObject& object, const std::weak_ptr<Demand>& demand, Pages pages) {
    for (; pages.size() > 0; pages.first = first_request_of(pages).end)
      advance(std::make_shared<Job>(*this, object, first_request_of(pages), demand, demand));
  }

 private:
  /// One request's worth of pages. It holds a slot for as long as it lives.
  struct Job {
    Job(Fetcher& own, const RemoteObject& of, Pages wanted, std::weak_ptr<const void> user,
        std::weak_ptr<Demand> waiter = {})
        : fetcher(own),
          object(of.store, of.key, of.version),
          pages(wanted),
          owner(std::move(user)),
          demand(std::move(waiter)) {
      ++fetcher.jobs_;
      fetcher.pages_in_flight_ += pages.size();
    }
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job() {
      --fetcher.jobs_;
      fetcher.pages_in_flight_ -= pages.size();
      fetcher.fill_slots_soon();
    }

    Fetcher& fetcher;
    const RemoteObject object;  // A copy, so that the job does not keep its owner alive.
    const Pages pages;
    const std::weak_ptr<const void> owner;
    const std::weak_ptr<Demand> demand;
    const FetchClock::time_point made_at = FetchClock::now();
    std::shared_ptr<Segment> segment;
  };

  void fill_slots_soon() noexcept try {
    if (is_due_ || (soon_.empty() && lists_.empty())) return;
    post_task([this] { fill_slots(); });
    is_due_ = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): readers fetch their own.
  }

  void fill_slots() {
    constexpr int most_in_turn = 256;  // Pages that are cached take no slot, but sockets wait.
    is_due_ = false;
    for (int i = 0;
         i < most_in_turn && jobs_ < most_requests && pages_in_flight_ < most_pages_in_flight;
         ++i) {
      const std::shared_ptr<Job> job = next_job();
      if (!job) return;
      advance(job);
    }
  }

  std::shared_ptr<Job> next_job() {
    for (; !soon_.empty(); soon_.pop_front()) {
      auto& [owner, pages] = soon_.front();
      const auto object = owner.lock();
      if (!object || pages.size() <= 0) continue;
      const Pages first = first_request_of(pages);
      pages.first = first.end;
      return std::make_shared<Job>(*this, *object, first, object);
    }
    for (; !lists_.empty(); lists_.pop_front()) {
      const auto list = lists_.front().lock();
      const auto want = list ? list->take() : std::nullopt;
      if (!want) continue;
      std::rotate(lists_.begin(), lists_.begin() + 1, lists_.end());
      return std::make_shared<Job>(*this, *want->object, want->pages, list);
    }
    return nullptr;
  }

  void advance(const std::shared_ptr<Job>& job) {
    const auto demand = job->demand.lock();
    try {
      if (job->owner.expired()) return;
      job->segment = Segment::open(job->object, job->pages.first, /*makes=*/true);
      Segment* segment = job->segment.get();
      if (!demand && (segment == nullptr || segment->missing(job->pages).empty())) return;
      // Whoever has the lock may have been stopped, so the wait for it has an end.
      const bool is_patient =
          FetchClock::now() - job->made_at < std::min(2 * patience().stall, patience().retries);
      if (segment != nullptr && !segment->try_lock(job->pages) && is_patient) {
        job->segment.reset();
        return post_task([this, job] { advance(job); }, std::chrono::milliseconds(demand ? 1 : 10));
      }
      const std::vector<Pages> runs = segment == nullptr ? std::vector{job->pages}
                                      : demand
                                          ? segment->read(job->pages, demand->place_of(job->pages))
                                          : segment->missing(job->pages);
      std::int64_t found = job->pages.size();
      for (const Pages& run : runs) {
        found -= run.size();
        request(job, run);
      }
      if (demand) demand->count_done(found);
    } catch (...) {
      if (demand) demand->give_up(std::current_exception());
    }
  }

  // A failure ahead of the readers is left for them to meet.
  static void request(const std::shared_ptr<Job>& job, Pages run) {
    const RemoteObject& object = job->object;
    HttpCall call = object.store.reading(object.key, object.version);
    const std::int64_t first = run.first * page_bytes;
    call.range = {first, first + object.bytes_in(run), object.version.size};
    call.owner = job->owner;
    call.end = [job, run](const HttpAnswer& answer, const std::exception_ptr& error) {
      const auto demand = job->demand.lock();
      try {
        if (error) std::rethrow_exception(error);
        if (answer.status == 404 || answer.status == 412 || answer.status == 416)
          refuse_changed_object();
        if (answer.status / 100 != 2) job->object.store.refuse(answer);
        if (job->segment) job->segment->write(run, answer.body);
        if (!demand) return;
        answer.body.copy(demand->place_of(run), answer.body.size());
        demand->count_done(run.size());
      } catch (...) {
        if (demand) demand->give_up(std::current_exception());
      }
    };
    start_call(std::move(call));
  }

  std::deque<std::pair<std::weak_ptr<RemoteObject>, Pages>> soon_;
  std::deque<std::weak_ptr<WantList>> lists_;  // Those that are not empty.
  int jobs_ = 0;
  std::int64_t pages_in_flight_ = 0;
  bool is_due_ = false;
};

}  // namespace

std::int64_t want_pages(const std::shared_ptr<WantList>& list, WantList::Want want) {
  if (want.pages.size() <= 0) return 0;
  const auto [pages, was_empty] = list->add(std::move(want));
  if (was_empty) post_task([own = std::weak_ptr(list)] { per_process<Fetcher>().add_list(own); });
  return pages * page_bytes;
}

void want_pages_soon(const std::shared_ptr<RemoteObject>& object, Pages pages) {
  if (pages.size() <= 0) return;
  post_task([own = std::weak_ptr(object), pages] { per_process<Fetcher>().add_soon(own, pages); });
}

std::string fetch_pages(const std::shared_ptr<RemoteObject>& object, Pages pages) {
  const auto demand =
      std::make_shared<Demand>(Demand{pages, std::string(object->bytes_in(pages), '\0')});
  std::future<void> end = demand->end.get_future();
  post_task([object, own = std::weak_ptr(demand), pages] {
    try {
      per_process<Fetcher>().add_demand(*object, own, pages);
    } catch (...) {
      if (const auto waiting = own.lock()) waiting->give_up(std::current_exception());
    }
  });
  wait_for_requests(end);
  end.get();
  return std::move(demand->bytes);
}

}  // namespace remote

std::pair<std::int64_t, bool> WantList::add(Want want) {
  using Interval = boost::icl::discrete_interval<std::int64_t>;
  const Interval interval = Interval::right_open(want.pages.first, want.pages.end);
  const std::lock_guard lock(mutex_);
  auto& wanted = wanted_[want.object->name];
  const auto known = static_cast<std::int64_t>(boost::icl::length(wanted & interval));
  const std::int64_t added = want.pages.size() - known;
  if (added == 0) return {0, false};
  wanted += interval;
  order_.push_back(std::move(want));
  return {added, order_.size() == 1};
}

// Requests start small, so that the first batch waits for little that it does not need.
std::optional<WantList::Want> WantList::take() {
  using Interval = boost::icl::discrete_interval<std::int64_t>;
  const std::lock_guard lock(mutex_);
  for (; !order_.empty(); order_.pop_front()) {
    const auto& [object, pages] = order_.front();
    const auto of_object = wanted_.find(object->name);
    if (of_object == wanted_.end()) continue;
    auto& wanted = of_object->second;
    const auto run = wanted.find(Interval::right_open(pages.first, pages.end));
    if (run == wanted.end()) continue;
    const auto unit = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::clamp<std::int64_t>(pages_taken_ / 32, 1, remote::most_request_pages)));
    const std::int64_t first = std::max(pages.first, run->lower());
    const remote::Pages taken =
        remote::first_request_of({std::max(first / unit * unit, run->lower()),
                                  std::min((pages.end + unit - 1) / unit * unit, run->upper())});
    wanted -= Interval::right_open(taken.first, taken.end);
    if (wanted.empty()) wanted_.erase(of_object);
    pages_taken_ += taken.size();
    return Want{object, taken};
  }
  return std::nullopt;
}

}  // namespace hodcart::detail
