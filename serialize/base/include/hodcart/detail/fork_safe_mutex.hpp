#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <mutex>

namespace hodcart::detail {

/// For a dataset, which the child of a `fork` may go on using. A fork waits until no thread holds
/// any of these, so nothing slow and no user's code may come under one. A fork locks them in the
/// order in which they were made, so only a later one may be locked under an earlier one.
class ForkSafeMutex : public std::mutex, public boost::intrusive::list_base_hook<> {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

}  // namespace hodcart::detail
