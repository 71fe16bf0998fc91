#pragma once

#include <hodcart/mode.hpp>
#include <hodcart/value.hpp>
#include <typeinfo>

namespace c10 {
struct IValue;
}  // namespace c10

namespace hodcart::detail {

/// How deeply Values may nest, in a handoff or in a file. It bounds every recursion over them.
inline constexpr int max_nesting = 2000;

/// Counts one level of a recursion over Values. Throws Error past `max_nesting`.
class NestingGuard {
 public:
  explicit NestingGuard(int& depth) : depth_(depth) {
    if (depth_ >= max_nesting) refuse();
    ++depth_;
  }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;
  ~NestingGuard() { --depth_; }

 private:
  [[noreturn]] static void refuse();
  int& depth_;
};

/// Writes the values of one message, and remembers what it has written so that identity and
/// aliasing hold among them.
class Writer {
 public:
  explicit Writer(Handoff initial) : mode(initial) {}

  at::Tensor write(at::Tensor tensor) {
    if (mode == Handoff::copy) return copy_of(tensor);
    if (tensor.defined())
      bytes_shared += static_cast<std::uint64_t>(tensor.numel()) * tensor.itemsize();
    return tensor;
  }
  c10::Storage write(c10::Storage storage);
  Value write(const Value& value);
  c10::IValue write(const c10::IValue& value);

  /// Call it after the last value. Until then, the copy of a view has no memory of its own, because
  /// a later value may reach more of its storage.
  void finish() {
    if (memo_) copy_postponed();
  }

  Handoff mode;
  bool postpones = true;  // Not for a value that is used before `finish`.
  std::uint64_t bytes_shared = 0;
  std::uint64_t bytes_copied = 0;

 private:
  struct Memo;
  struct MemoDeleter {
    void operator()(Memo* memo) const noexcept;
  };

  Memo& memo();
  at::Tensor copy_of(const at::Tensor& tensor);
  at::Tensor copy_strided(const at::Tensor& tensor, bool may_postpone);
  void copy_postponed();
  void before_reuse();
  Value write_root(const Value& value);
  Value write_container(const Value& value);
  Value fill_container(const Value& value);
  c10::IValue write_container(const c10::IValue& value);

  std::unique_ptr<Memo, MemoDeleter> memo_;  // Made on first use: sharing a tensor needs none.
  int depth_ = 0;
};

[[noreturn]] void throw_cannot_copy(const std::type_info& type);

}  // namespace hodcart::detail
