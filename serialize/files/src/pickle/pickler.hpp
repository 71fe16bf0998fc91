#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <hodcart/detail/nodes.hpp>

#include "io/output.hpp"
#include "key_path.hpp"
#include "pickle/opcodes.hpp"

namespace hodcart::detail {

/// Writes one pickle of protocol 2, in the opcodes that both PyTorch's restricted unpickler and
/// libtorch's accept. A subclass says how tensors and storages are spelled.
class Pickler {
 public:
  explicit Pickler(Output& out) : out_(out) {}
  virtual ~Pickler() = default;

  void write_pickle(const Value& root);

 protected:
  /// Each leaves one value on the stack.
  virtual void write_tensor(const Value& tensor);
  virtual void write_storage(const TypedStorage& storage);

  void write(const Value& value);
  void op(Op code) { out_.numbers(code); }
  void integer(std::int64_t number);
  void boolean(bool truth) { op(truth ? Op::newtrue : Op::newfalse); }
  void string(std::string_view text);
  void integers(at::IntArrayRef numbers);
  void global(std::string_view module, std::string_view name);

  /// Memoises the top of the stack.
  std::uint32_t put();
  void get(std::uint32_t index);
  /// Calls `spell` the first time, and later refers to what that wrote.
  template <class Spell>
  void once(std::optional<std::uint32_t>& index, Spell spell) {
    if (index) return get(*index);
    spell();
    index = put();
  }

  KeyPath path_;

 private:
  void write_bytes(const std::string& bytes);
  void write_new(const Value& value);
  void write_tuple(const Value& tuple);
  void write_dict(const Value& value);
  void write_object(const Value& value);
  void write_call(const ObjectNode& object);
  void write_class(const ObjectNode& object);
  void write_elements(const std::vector<Value>& elements);
  template <class Entries>
  void write_entries(const Entries& entries);
  void write_each(const std::vector<Value>& elements);
  void remember(const Value& value);
  void remember_or_replace(const Value& value);

  Output& out_;
  std::uint32_t memo_size_ = 0;
  boost::unordered_flat_map<const void*, std::uint32_t> memo_;
  std::deque<Value> memoised_;  // Held, so that no snapshot's address is used twice.
  std::map<std::string, std::optional<std::uint32_t>> globals_;
  int depth_ = 0;
};

}  // namespace hodcart::detail
