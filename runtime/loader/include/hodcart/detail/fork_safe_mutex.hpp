#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <mutex>

namespace hodcart::detail {

/// For a dataset, which the child of a `fork` may go on using. A fork waits until no thread holds
/// any of these, so nothing slow, no user's code and no other of them may come under one.
class ForkSafeMutex : public std::mutex, public boost::intrusive::list_base_hook<> {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

}  // namespace hodcart::detail
