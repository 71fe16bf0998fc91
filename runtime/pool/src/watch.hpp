#pragma once

#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

/// While it lives, the end of a promise notifies a signal.
class PromiseBase::Watch {
 public:
  Watch(PromiseBase& promise, Signal& signal) : promise_(promise), signal_(signal) {
    const SpinGuard guard(promise.lock_);
    next_ = std::exchange(promise.watches_, this);
    promise.progress_.fetch_or(watched);
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() {
    const SpinGuard guard(promise_.lock_);
    Watch* first = promise_.watches_;
    Watch** link = &first;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
    promise_.watches_ = first;
  }

  /// Under the promise's lock.
  static void notify_all(const Watch* watch) {
    for (; watch != nullptr; watch = watch->next_) watch->signal_.notify_all();
  }

 private:
  PromiseBase& promise_;
  Signal& signal_;
  Watch* next_;
};

}  // namespace hodcart::detail
