#include <pthread.h>

#include <boost/intrusive/list.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

namespace hodcart::detail {
namespace {

struct ForkSafeMutexes {
  static ForkSafeMutexes& all() {
    static auto* const never_destroyed = new ForkSafeMutexes;
    return *never_destroyed;
  }
  static void lock_all() {
    all().mutex.lock();
    for (ForkSafeMutex& each : all().list) each.lock();
  }
  static void unlock_all() {
    for (ForkSafeMutex& each : all().list) each.unlock();
    all().mutex.unlock();
  }

  ForkSafeMutexes() {
    if (pthread_atfork(lock_all, unlock_all, unlock_all) != 0) throw std::bad_alloc();
  }

  std::mutex mutex;
  boost::intrusive::list<ForkSafeMutex> list;
};

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(ForkSafeMutexes::all().mutex);
  ForkSafeMutexes::all().list.push_back(*this);
}

ForkSafeMutex::~ForkSafeMutex() {
  ForkSafeMutexes& all = ForkSafeMutexes::all();
  const std::lock_guard lock(all.mutex);
  all.list.erase(all.list.iterator_to(*this));
}

}  // namespace hodcart::detail
