#pragma once

// Brings pages from a store into the cache. Its work is done on the thread of the requests.

#include <boost/icl/interval_set.hpp>
#include <deque>
#include <span>

#include "object.hpp"

namespace hodcart::detail {

/// Pages to fetch, in order. Any thread may use it.
class WantList {
 public:
  struct Want {
    std::shared_ptr<RemoteObject> object;
    remote::Pages pages;
  };

  /// Gives how many of the pages were not in it, and whether it was empty.
  std::pair<std::int64_t, bool> add(Want want);
  /// The next request's pages: the first that are wanted, with neighbours that are wanted later.
  std::optional<Want> take();

 private:
  std::mutex mutex_;
  std::deque<Want> order_;
  std::map<std::string, boost::icl::interval_set<std::int64_t>> wanted_;  // By the object's name.
  std::int64_t pages_taken_ = 0;
};

namespace remote {

/// Adds to a list, which is worked on for as long as it lives. Gives the bytes that were new to it.
std::int64_t want_pages(const std::shared_ptr<WantList>& list, WantList::Want want);
/// The same for what comes before all lists. It is dropped once nobody else has the object.
void want_pages_soon(const std::shared_ptr<RemoteObject>& object, Pages pages);
/// Waits for these pages, whatever else is wanted, and gives their bytes. Throws Error.
std::string fetch_pages(const std::shared_ptr<RemoteObject>& object, Pages pages);

}  // namespace remote
}  // namespace hodcart::detail
