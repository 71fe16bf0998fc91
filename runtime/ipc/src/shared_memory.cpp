#include "shared_memory.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <climits>
#include <cstring>
#include <hodcart/detail/tuning.hpp>
#include <hodcart/job.hpp>
#include <hodcart/job_error.hpp>
#include <thread>

namespace hodcart::detail::ipc {
namespace {

void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) {
    throw JobCancelled("the job was stopped while it waited for another process");
  }
}

bool has_passed(Instant deadline) {
  return deadline != never && std::chrono::steady_clock::now() >= deadline;
}

}  // namespace

Descriptor new_memory_file(std::uint64_t bytes) {
  Descriptor file(memfd_create("hodcart", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.is_open() || fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    fail_with_errno("cannot make shared memory");
  }
  grow(file, bytes);
  return file;
}

void grow(const Descriptor& file, std::uint64_t bytes) {
  check_file_size(bytes, file_size_limit(), "cannot make shared memory");
  if (ftruncate(file.get(), bytes) != 0) fail_with_errno("cannot make shared memory");
}

// A file of huge pages can be sealed too, but faults when the system has none left.
Mapping::Mapping(const Descriptor& file, std::uint64_t offset, std::uint64_t bytes) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct statfs system{};
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstatfs(file.get(), &system) != 0 ||
      system.f_type != TMPFS_MAGIC || fstat(file.get(), &status) != 0) {
    fail_damaged("its shared memory is missing, or not sealed against shrinking");
  }
  if (const std::uint64_t size = status.st_size; offset > size || bytes > size - offset) {
    fail_damaged("it names ", bytes, " bytes at offset ", offset, " in shared memory of ", size);
  }
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), offset);
  if (data == MAP_FAILED && errno == ENOMEM) fail_with_errno("cannot map shared memory");
  // Any other reason lies in the file, and will not pass.
  if (data == MAP_FAILED)
    fail_damaged("cannot map shared memory: ", std::generic_category().message(errno));
  data_ = data;
  bytes_ = bytes;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

void Mapping::discard() const noexcept { madvise(data_, bytes_, MADV_REMOVE); }

void copy_out(void* to, const void* from, std::size_t bytes) noexcept {
  std::memcpy(to, from, bytes);
  asm volatile("" : : "r"(to) : "memory");  // Or the compiler may read the source again.
}

void ring(Bell& bell) noexcept {
  bell.fetch_add(1);
  syscall(SYS_futex, &bell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

bool await(Bell& bell, Condition has_news, Condition ask_and_look, Instant deadline) {
  if (has_passed(deadline)) return false;
  // A prompt answer takes a microsecond or two, and would come in the middle of the first yield.
  constexpr int polls_before_yielding = 100;
  for (int poll = 0; poll < polls_before_yielding; ++poll) {
    if (has_news()) return true;
  }
  if (spin_for(has_news, deadline)) return true;
  const std::stop_token stop = this_stop_token();
  const std::uint32_t rings = bell.load();
  const std::stop_callback on_stop(stop, [&bell] { ring(bell); });
  if (ask_and_look()) return true;
  throw_if_stopped(stop);
  const auto since = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{since / std::nano::den, since % std::nano::den};  // On the monotonic clock.
  syscall(SYS_futex, &bell, FUTEX_WAIT_BITSET, rings, deadline == never ? nullptr : &until, nullptr,
          FUTEX_BITSET_MATCH_ANY);
  return true;
}

bool nap(Instant deadline) {
  if (has_passed(deadline)) return false;
  throw_if_stopped(this_stop_token());
  std::this_thread::sleep_for(tuning::short_nap);
  return true;
}

}  // namespace hodcart::detail::ipc
