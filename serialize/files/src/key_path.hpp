#pragma once

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/writer.hpp>

namespace hodcart::detail {

/// Throws the error for a value that a format cannot hold.
template <class... Parts>
[[noreturn]] void refuse_key(std::string_view name, const Parts&... parts) {
  fail_unsupported(name.empty() ? "the value" : quote(name), ' ', parts...);
}

/// Where a writer is in its value, so that an error can name the key.
class KeyPath {
 public:
  /// One level, for as long as it lives. The key must outlive it.
  class Step {
   public:
    Step(KeyPath& path, const Value& key) : path_(path) { path.keys_.push_back(&key); }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() { path_.keys_.pop_back(); }

   private:
    KeyPath& path_;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    std::string name;
    for (const Value* key : keys_) name = joined(name, key_text(*key));
    refuse_key(name, parts...);
  }

 private:
  std::vector<const Value*> keys_;
};

}  // namespace hodcart::detail
