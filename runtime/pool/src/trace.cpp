#include "trace.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <fmt/format.h>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

namespace hodcart::detail {
namespace {

constexpr std::size_t buffer_bytes = 64 << 10;

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

const std::string& thread_ids() {
  thread_local const std::string ids = fmt::format(R"("pid":{},"tid":{})", getpid(), gettid());
  return ids;
}

void append_microseconds(std::string& text, std::chrono::nanoseconds time) {
  std::array<char, 24> digits{};
  text.append(digits.data(), std::to_chars(digits.data(), &digits.back(), time.count()).ptr)
      .append("e-3");
}

}  // namespace

std::shared_ptr<TraceFile> TraceFile::open(const std::filesystem::path& option) {
  if (option.native().find('\0') != std::string::npos) fail("the trace's name has a NUL character");
  const char* variable = std::getenv("HODCART_TRACE");
  const std::string pattern = !option.empty()       ? option.native()
                              : variable != nullptr ? variable
                                                    : "";
  if (pattern.empty()) return nullptr;
  const auto path =
      std::filesystem::absolute(boost::replace_all_copy(pattern, "%p", std::to_string(getpid())));

  static std::mutex mutex;
  static std::map<std::pair<pid_t, std::filesystem::path>, std::weak_ptr<TraceFile>> files;
  static std::shared_ptr<TraceFile> of_variable;  // Kept, so that a later pool adds to it.
  const std::lock_guard lock(mutex);
  std::erase_if(files, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<TraceFile> file = files[{getpid(), path}].lock();
  if (!file) files[{getpid(), path}] = file = std::make_shared<TraceFile>(path);
  if (option.empty()) of_variable = file;
  return file;
}

TraceFile::TraceFile(std::filesystem::path path)
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)) {
  const auto refusal = [&] { return "cannot write the trace " + printable(path_.native()); };
  if (!file_.is_open()) fail_with_errno(refusal());
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(refusal(), ": another process is writing it; put %p in the name for each one's own");
  }
  const std::string first = R"([{"ph":"M","name":"process_name",)" + thread_ids() +
                            R"(,"args":{"name":)" + json_string(program_invocation_short_name) +
                            "}}";
  if (ftruncate(file_.get(), 0) != 0 || !write(first)) fail_with_errno(refusal());
}

bool TraceFile::write(std::string_view events) {
  const auto put = [&](std::string_view bytes, std::uint64_t place) {
    errno = ENOSPC;  // What a short write means.
    return std::cmp_equal(pwrite(file_.get(), bytes.data(), bytes.size(), place), bytes.size());
  };
  errno = EFBIG;
  if (end_ + events.size() + 3 > file_size_limit()) return false;
  // The bracket goes first. If there is no room for it, the old one is still in place.
  if (!put("\n]\n", end_ + events.size()) || !put(events, end_)) return false;
  end_ += events.size();
  return true;
}

void TraceFile::append(std::string_view events) noexcept {
  const std::lock_guard lock(mutex_);
  if (has_failed_ || write(events)) return;
  has_failed_ = true;
  std::perror("hodcart: the trace ends early");
}

[[gnu::noinline]] void TraceBuffer::name_thread(std::string_view name) {
  events_ +=
      fmt::format(",\n{{\"ph\":\"M\",\"name\":\"thread_name\",{},\"args\":{{\"name\":\"{}\"}}}}",
                  thread_ids(), name);
}

[[gnu::noinline]] void TraceBuffer::add_job(std::source_location where, Instant start) noexcept
    try {
  std::string& name = quoted_names_[{where.file_name(), where.line()}];
  if (name.empty())
    name = json_string(
        concat(std::filesystem::path(where.file_name()).filename().native(), ':', where.line()));
  add_span(name, start);
} catch (const std::bad_alloc&) {
  write_to_log("hodcart: no memory for a trace event");
}

void TraceBuffer::add_span(std::string_view quoted_name, Instant start) noexcept {
  const Instant end = std::chrono::steady_clock::now();
  const std::size_t whole = events_.size();
  try {
    events_.append(",\n{\"ph\":\"X\",\"name\":")
        .append(quoted_name)
        .append(",")
        .append(thread_ids());
    append_microseconds(events_.append(",\"ts\":"), start.time_since_epoch());
    append_microseconds(events_.append(",\"dur\":"), end - start);
    events_ += '}';
  } catch (const std::bad_alloc&) {
    events_.resize(whole);
    write_to_log("hodcart: no memory for a trace event");
  }
  if (events_.size() >= buffer_bytes) flush();
}

void TraceBuffer::flush() noexcept {
  if (!events_.empty()) file_->append(events_);
  events_.clear();
}

}  // namespace hodcart::detail
