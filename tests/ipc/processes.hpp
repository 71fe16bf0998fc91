#pragma once

#include <ATen/ops/empty.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <hodcart/ipc.hpp>
#include <iostream>

#include "support/testing.hpp"

namespace testing {

inline std::string new_name() {
  static int count = 0;
  return "test-" + std::to_string(getpid()) + "-" + std::to_string(++count);
}

/// For a child, where Catch2's assertions do not work.
#define DEMAND(...) \
  ((__VA_ARGS__)    \
       ? void()     \
       : throw std::runtime_error("line " + std::to_string(__LINE__) + ": " #__VA_ARGS__))

/// A forked process, which is killed if it outlives this.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : pid_(fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(120);
    try {
      body();
      _exit(0);
    } catch (const std::exception& error) {
      std::cerr << "in a child: " << error.what() << '\n';
      _exit(1);
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  [[nodiscard]] int pid() const { return pid_; }
  int wait() {
    if (!status_) waitpid(pid_, &status_.emplace(), 0);
    return *status_;
  }
  bool succeeds() { return wait() == 0; }
  void kill() {
    if (!status_) ::kill(pid_, SIGKILL);
    wait();
  }

 private:
  int pid_;
  std::optional<int> status_;
};

/// Numbers that children share with their parent, without hodcart's help.
class Board {
 public:
  explicit Board(std::size_t count = 8)
      : bytes_(count * sizeof(std::int64_t)),
        data_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) {}
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board() { munmap(data_, bytes_); }

  std::atomic<std::int64_t>& operator[](std::size_t index) const {
    return static_cast<std::atomic<std::int64_t>*>(data_)[index];
  }
  void reach(std::int64_t stage) const { (*this)[0] = stage; }
  void await(std::int64_t stage) const {
    DEMAND(eventually([&] { return (*this)[0] >= stage; }));
  }

 private:
  std::size_t bytes_;
  void* data_;
};

/// What this process has. Shared memory has no name, so it is gone when no process has any.
struct Footprint {
  static Footprint now() {
    Footprint found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      std::getline(std::ifstream(entry.path() / "comm"), name);
      found.threads += name == "hodcart ipc" ? 1 : 0;
    }
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      ++found.descriptors;
      std::error_code gone;
      struct stat status{};
      if (std::filesystem::read_symlink(entry, gone).native().starts_with("/memfd:hodcart") &&
          stat(entry.path().c_str(), &status) == 0) {
        found.bytes_made += status.st_blocks * 512;
      }
    }
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      found.mappings += line.find("/memfd:hodcart") != std::string::npos ? 1 : 0;
    }
    return found;
  }
  /// Once all that earlier tests had has gone.
  static Footprint at_rest() {
    REQUIRE(eventually([] { return now().threads == 0 && now().mappings == 0; }));
    return now();
  }
  [[nodiscard]] bool comes_back() const {
    return eventually([&] { return now() == *this; });
  }
  bool operator==(const Footprint&) const = default;

  std::int64_t threads = 0;
  std::int64_t descriptors = 0;
  std::int64_t mappings = 0;
  std::int64_t bytes_made = 0;
};

inline constexpr std::int64_t mib = 1 << 20;

inline at::Tensor with_bytes(at::Tensor tensor, std::int64_t mark) {
  std::memset(tensor.mutable_data_ptr(), static_cast<int>(mark % 251), tensor.nbytes());
  return tensor;
}
inline at::Tensor private_bytes(std::int64_t bytes, std::int64_t mark) {
  return with_bytes(at::empty({bytes}, at::kByte), mark);
}
inline at::Tensor shared_bytes(std::int64_t bytes, std::int64_t mark) {
  return with_bytes(hodcart::shared_empty({bytes}, at::kByte), mark);
}
inline bool has_bytes(const hodcart::Value& value, std::int64_t bytes, std::int64_t mark) {
  const auto tensor = value.as<at::Tensor>();
  const auto* data = tensor.const_data_ptr<std::uint8_t>();
  return tensor.numel() == bytes && data[0] == mark % 251 &&
         std::memcmp(data, data + 1, bytes - 1) == 0;
}

inline hodcart::Value next_in(const hodcart::Inbox& inbox) {
  return inbox.receive_for(60s).value();
}
inline at::Tensor next_tensor(const hodcart::Inbox& inbox) {
  return next_in(inbox).as<at::Tensor>();
}

}  // namespace testing
