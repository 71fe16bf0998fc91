#include <pthread.h>

#include <cstdio>
#include <hodcart/detail/text.hpp>
#include <memory>
#include <mutex>

namespace hodcart {
namespace {

struct Log {
  using Sink = std::function<void(std::string_view)>;

  // It is never destroyed, because jobs still log while the process exits.
  static Log& of_process() {
    static auto* const log = new Log;
    return *log;
  }

  // The thread that held the lock does not exist in the child of a fork.
  Log() {
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&of_process().mutex); });
  }

  std::recursive_mutex mutex;  // The sink may itself do something that logs.
  std::shared_ptr<const Sink> sink;
};

void write_to_stderr(std::string_view line) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

}  // namespace

void set_log(std::function<void(std::string_view)> log) {
  auto sink = log ? std::make_shared<const Log::Sink>(std::move(log)) : nullptr;
  const std::lock_guard lock(Log::of_process().mutex);
  Log::of_process().sink.swap(sink);
}

void detail::write_to_log(std::string_view line) noexcept try {
  const std::lock_guard lock(Log::of_process().mutex);
  const std::shared_ptr<const Log::Sink> sink = Log::of_process().sink;
  if (!sink) return write_to_stderr(line);
  (*sink)(line);
} catch (...) {
  write_to_stderr(line);
}

}  // namespace hodcart
