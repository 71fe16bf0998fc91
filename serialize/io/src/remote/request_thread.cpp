#include <pthread.h>

#include <csignal>
#include <thread>

#include "per_process.hpp"
#include "transfer.hpp"

namespace hodcart::detail::remote {
namespace {

/// A fork waits for it, or the child would inherit a lock of OpenSSL's that nobody releases. Its
/// holder takes each kind of ForkSafeMutex, so it needs a handler that runs before theirs.
std::mutex& libcurl_mutex() {
  static constinit std::mutex mutex;
  static const int failure =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  if (failure != 0) throw std::bad_alloc();
  return mutex;
}

class RequestThread {
 public:
  RequestThread() {
    static_cast<void>(patience());
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) fail_system("libcurl cannot start");
    multi_ = curl_multi_init();
    if (multi_ == nullptr) throw std::bad_alloc();
    curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 256L);
    std::thread([this] { run(); }).detach();
    // This comes before the handler that OpenSSL has just set, which frees what the thread uses.
    running.store(this);
    if (std::atexit(stop_at_exit) != 0) throw std::bad_alloc();
  }

  void post(std::function<void()> task, HttpClock::duration delay) {
    {
      const std::lock_guard lock(mutex_);
      tasks_.emplace(HttpClock::now() + delay, std::move(task));
    }
    if (!is_own_thread) curl_multi_wakeup(multi_);
  }

  void attempt(const std::shared_ptr<Transfer>& transfer) try {
    if (!transfer->is_wanted()) return;
    CURL* handle = transfer->prepare();
    const auto entry = transfers_.emplace(handle, transfer).first;
    if (curl_multi_add_handle(multi_, handle) == CURLM_OK) return;
    transfers_.erase(entry);
    fail_system("libcurl cannot start a request");
  } catch (...) {
    transfer->end(std::current_exception());
  }

  std::atomic<bool> is_stopping = false;

 private:
  static void stop_at_exit() {
    RequestThread& own = *running.load();
    if (own.process_ != getpid() || own.is_stopping.exchange(true)) return;
    curl_multi_wakeup(own.multi_);
    own.has_stopped_.wait_for(std::chrono::milliseconds(500));
  }

  void run() {
    is_own_thread = true;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);  // A write to a closed connection raises SIGPIPE.
    pthread_setname_np(pthread_self(), "hodcart-http");
    while (!is_stopping.load()) {
      try {
        run_due_tasks();
        advance_transfers();
      } catch (const std::exception& error) {
        log_line("the thread of the requests failed: ", printable(error.what()));
      }
      curl_multi_poll(multi_, nullptr, 0, milliseconds_to_sleep(), nullptr);
    }
    stopped_.set_value();
  }

  int milliseconds_to_sleep() {
    const std::int64_t most = transfers_.empty() ? 60'000 : 50;
    const std::lock_guard lock(mutex_);
    if (tasks_.empty()) return static_cast<int>(most);
    const auto due =
        std::chrono::ceil<std::chrono::milliseconds>(tasks_.begin()->first - HttpClock::now());
    return static_cast<int>(std::clamp<std::int64_t>(due.count(), 0, most));
  }

  void run_due_tasks() {
    for (const HttpClock::time_point now = HttpClock::now();;) {
      std::unique_lock lock(mutex_);
      if (tasks_.empty() || tasks_.begin()->first > now) return;
      const auto task = tasks_.extract(tasks_.begin());
      lock.unlock();
      task.mapped()();
    }
  }

  void advance_transfers() {
    int count = 0;
    {
      const std::lock_guard lock(libcurl_mutex_);
      curl_multi_perform(multi_, &count);
    }
    while (const CURLMsg* message = curl_multi_info_read(multi_, &count))
      conclude(message->easy_handle, message->data.result);
    if (HttpClock::now() < next_look_) return;
    next_look_ = HttpClock::now() + std::chrono::milliseconds(20);
    std::vector<CURL*> over;
    for (const auto& [handle, transfer] : transfers_) {
      if (!transfer->is_wanted() || transfer->has_stalled()) over.push_back(handle);
    }
    for (CURL* handle : over) conclude(handle, CURLE_OPERATION_TIMEDOUT);
  }

  void conclude(CURL* handle, CURLcode result) {
    {
      const std::lock_guard lock(libcurl_mutex_);
      curl_multi_remove_handle(multi_, handle);
    }
    const std::shared_ptr<Transfer> transfer = std::move(transfers_.extract(handle).mapped());
    try {
      if (!transfer->is_wanted()) return;
      if (const auto pause = transfer->conclude(result))
        post([this, transfer] { attempt(transfer); }, *pause);
    } catch (...) {
      transfer->end(std::current_exception());
    }
  }

  static inline std::atomic<RequestThread*> running = nullptr;
  static inline thread_local bool is_own_thread = false;

  const pid_t process_ = getpid();
  std::mutex& libcurl_mutex_ = libcurl_mutex();
  CURLM* multi_ = nullptr;
  std::promise<void> stopped_;
  std::future<void> has_stopped_ = stopped_.get_future();
  std::mutex mutex_;
  std::multimap<HttpClock::time_point, std::function<void()>> tasks_;  // Guarded by mutex_.
  std::map<CURL*, std::shared_ptr<Transfer>> transfers_;
  HttpClock::time_point next_look_;
};

}  // namespace

void start_call(HttpCall call) {
  auto& thread = per_process<RequestThread>();
  thread.post([&thread, transfer = std::make_shared<Transfer>(
                            std::move(call))] { thread.attempt(transfer); },
              {});
}

void post_task(std::function<void()> task, std::chrono::milliseconds delay) {
  per_process<RequestThread>().post(std::move(task), delay);
}

void check_thread_is_running() {
  if (per_process<RequestThread>().is_stopping.load()) fail_system("the process is exiting");
}

}  // namespace hodcart::detail::remote
