#pragma once

#include <hodcart/detail/stack.hpp>
#include <hodcart/mode.hpp>
#include <hodcart/value.hpp>
#include <typeinfo>

namespace c10 {
struct IValue;
}  // namespace c10

namespace hodcart::detail {

/// How deeply Values may nest, in a handoff or in a file. It bounds every recursion over them.
inline constexpr int max_nesting = 2000;

[[noreturn]] void throw_too_deep();

/// Runs one level of a recursion over Values. Throws Error past `max_nesting`.
template <class Level>
auto one_level_down(int& depth, Level level) {
  if (depth >= max_nesting) throw_too_deep();
  struct Counted {
    ~Counted() { --depth; }
    int& depth;
  };
  const Counted counted{++depth};
  return with_enough_stack(level);
}

/// Gives a Writer the memory of its copies, which then all lie on the CPU.
class HostCopier {
 public:
  [[nodiscard]] virtual c10::Storage copy_of(const c10::Storage& source) = 0;

 protected:
  ~HostCopier() = default;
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
  bool postpones = true;       // Not for a value that is used before `finish`.
  bool has_one_value = false;  // Then nothing later in the message can be the same container.
  HostCopier* host_copier = nullptr;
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
  Value fill_container(const Value& value, bool is_remembered);
  c10::IValue write_container(const c10::IValue& value);

  std::unique_ptr<Memo, MemoDeleter> memo_;  // Made on first use: sharing a tensor needs none.
  int depth_ = 0;
};

[[noreturn]] void throw_cannot_copy(const std::type_info& type);

}  // namespace hodcart::detail
