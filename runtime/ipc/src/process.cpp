#include "process.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/timerfd.h>

#include <csignal>
#include <hodcart/detail/tuning.hpp>
#include <list>
#include <mutex>
#include <thread>

#include "heap.hpp"

namespace hodcart::detail::ipc {
namespace {

/// The thread that watches for connections, descriptors and deaths while the program does other
/// work.
struct Watcher {
  Watcher();
  void run();
  void set_timer(std::chrono::nanoseconds delay) const;

  Descriptor events{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor timer{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  bool is_tick_due = false;
  std::thread thread;
};

struct Process {
  Process();
  void draw_token();
  void become_child();
  void sweep() {
    if (!std::exchange(needs_sweep, false)) return;
    endpoints.remove_if([](const auto& endpoint) { return endpoint->is_retired(); });
  }

  std::atomic<Token> token = 0;
  std::mutex mutex;
  std::uint64_t forks = 0;
  std::list<std::unique_ptr<Endpoint>> endpoints;
  bool needs_sweep = false;
  std::unique_ptr<Watcher> watcher;  // While there are endpoints.
  // What came from before a fork, and may still be pointed to.
  std::list<std::unique_ptr<Endpoint>> inherited;
};

// Never destroyed, because static tensors outlive any order of destruction.
Process& process() {
  static auto* const state = new Process;
  return *state;
}

Process::Process() {
  draw_token();
  const auto before = [] {
    process().mutex.lock();
    ++process().forks;
  };
  if (pthread_atfork(
          before, [] { process().mutex.unlock(); }, [] { process().become_child(); }) != 0) {
    throw std::bad_alloc();
  }
}

// GNU OpenMP's threads are not in the child of a fork, whose first large copy would wait for them
// for ever. Ending them first lets each side start new ones. LLVM's OpenMP does that by itself.
void end_openmp_threads() {
  constexpr int softly = 1;  // omp_pause_soft, which keeps the settings.
  if (dlsym(RTLD_DEFAULT, "__kmpc_fork_call") != nullptr) return;
  if (void* pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all")) {
    reinterpret_cast<int (*)(int)>(pause)(softly);
  }
}

// A program may fork before it has made an Inbox or an Outbox.
[[gnu::constructor]] void prepare_openmp_for_forks() {
  pthread_atfork(end_openmp_threads, nullptr, nullptr);
}

void Process::draw_token() {
  Token drawn = token + getpid();
  std::ignore = getrandom(&drawn, sizeof(drawn), 0);
  token = drawn;
}

// A child that kept the sockets would hide its parent's death.
void Process::become_child() {
  draw_token();
  if (watcher) {
    std::construct_at(&watcher->thread);  // That thread is not here, to be joined or detached.
    watcher.reset();
  }
  std::list<std::unique_ptr<Endpoint>> parents = std::exchange(endpoints, {});
  for (const auto& endpoint : parents) endpoint->close_socket();
  disown_heap();
  for (const auto& endpoint : parents) endpoint->on_fork();
  inherited.splice(inherited.end(), parents);
  mutex.unlock();
}

bool watch(int operation, const Descriptor& file, Endpoint* endpoint, std::uint32_t events) {
  epoll_event event{events, {.ptr = endpoint}};
  return epoll_ctl(process().watcher->events.get(), operation, file.get(), &event) == 0;
}

Watcher::Watcher() {
  epoll_event event{EPOLLIN, {.ptr = nullptr}};
  if (!events.is_open() || !timer.is_open() ||
      epoll_ctl(events.get(), EPOLL_CTL_ADD, timer.get(), &event) != 0) {
    fail_with_errno("cannot watch for other processes");
  }
  // The program's signals are for its own threads.
  struct Blocked {
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } blocked;
  sigset_t all{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &blocked.before);
  try {
    thread = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    fail_system("cannot start a thread to watch for other processes: ", error.what());
  }
}

void Watcher::set_timer(std::chrono::nanoseconds delay) const {
  const itimerspec once{{}, {0, delay.count()}};
  timerfd_settime(timer.get(), 0, &once, nullptr);
}

void Watcher::run() {
  pthread_setname_np(pthread_self(), "hodcart ipc");
  Process& all = process();
  for (;;) {
    epoll_event event{};
    epoll_wait(events.get(), &event, 1, -1);
    std::unique_lock lock(all.mutex);
    if (all.watcher.get() != this) return;
    // That endpoint may have gone since. One that is found under the lock is alive.
    if (epoll_wait(events.get(), &event, 1, 0) != 1) continue;
    bool lacks_memory = false;
    if (event.data.ptr == nullptr) {
      set_timer({});
      is_tick_due = false;
      for_each_endpoint([](Endpoint& endpoint) {
        endpoint.pause_watching(false);
        endpoint.on_tick();
      });
      trim_heap();
    } else {
      try {
        static_cast<Endpoint*>(event.data.ptr)->on_readable();
      } catch (const std::bad_alloc&) {
        lacks_memory = true;
      }
    }
    all.sweep();
    if (all.endpoints.empty()) {
      thread.detach();
      return all.watcher.reset();
    }
    lock.unlock();
    if (lacks_memory) std::this_thread::sleep_for(tuning::short_nap);
  }
}

}  // namespace

// It is mostly held for less time than a system call takes.
ProcessLock::ProcessLock() {
  constexpr int tries = 64;
  std::mutex& mutex = process().mutex;
  for (int i = 0; i < tries; ++i) {
    if (mutex.try_lock()) return;
  }
  mutex.lock();
}

ProcessLock::~ProcessLock() {
  Process& all = process();
  all.sweep();
  const std::unique_ptr<Watcher> unneeded =
      all.endpoints.empty() ? std::move(all.watcher) : nullptr;
  all.mutex.unlock();
  if (!unneeded) return;
  unneeded->set_timer(std::chrono::nanoseconds(1));
  unneeded->thread.join();
}

Token own_token() { return process().token.load(std::memory_order_relaxed); }

void refuse_inherited(Token maker, std::string_view what) {
  if (maker == own_token()) return;
  fail("this ", what,
       " was made before a fork, and stayed with the parent process; make a new one ",
       "in the child");
}

std::uint64_t fork_count() noexcept { return process().forks; }

void Endpoint::set_socket(Descriptor socket) {
  if (!watch(EPOLL_CTL_ADD, socket, this, EPOLLIN)) fail_with_errno("cannot watch a socket");
  socket_ = std::move(socket);
}

// A hang-up is reported whatever is asked for, and so is limited to once.
void Endpoint::pause_watching(bool is_paused) noexcept {
  if (std::exchange(is_paused_, is_paused) == is_paused || !socket_.is_open()) return;
  watch(EPOLL_CTL_MOD, socket_, this, is_paused ? EPOLLONESHOT : EPOLLIN);
  if (is_paused) request_tick();
}

void Endpoint::close_socket() noexcept {
  if (socket_.is_open() && process().watcher) watch(EPOLL_CTL_DEL, socket_, this, 0);
  socket_ = Descriptor();
}

void Endpoint::retire() noexcept {
  is_retired_ = true;
  process().needs_sweep = true;
}

void expect_endpoint() {
  if (!process().watcher) process().watcher = std::make_unique<Watcher>();
}

void adopt_endpoint(std::unique_ptr<Endpoint> endpoint) {
  process().endpoints.push_back(std::move(endpoint));
}

void for_each_endpoint(c10::function_ref<void(Endpoint&)> visit) {
  for (const auto& endpoint : process().endpoints) visit(*endpoint);
}

void request_tick() noexcept {
  constexpr std::chrono::milliseconds tick(250);
  Watcher* watcher = process().watcher.get();
  if (watcher != nullptr && !std::exchange(watcher->is_tick_due, true)) watcher->set_timer(tick);
}

}  // namespace hodcart::detail::ipc
