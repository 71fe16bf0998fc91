#include "json.hpp"

#include <hodcart/containers.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/writer.hpp>
#include <nlohmann/json.hpp>

namespace hodcart::detail {
namespace {

/// Reads JSON into Values. The library's own ordered objects take quadratic time to fill.
class JsonReader final : public nlohmann::json::json_sax_t {
 public:
  explicit JsonReader(std::string_view subject) : subject_(subject) {}

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Dict()); }
  bool start_array(std::size_t /*size*/) override { return open(List()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    key_ = std::move(name);
    if (open_.back().as<Dict>().contains(key_))
      fail_damaged(subject_, " has ", describe(key_), " twice");
    return true;
  }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    fail_damaged("it is damaged: ", subject_, " is not JSON at byte ", position);
  }

  Value root;

 private:
  bool add(Value value) {
    if (open_.empty()) {
      root = std::move(value);
    } else if (open_.back().kind() == Value::Kind::list) {
      open_.back().as<List>().push_back(std::move(value));
    } else {
      open_.back().as<Dict>().set(std::move(key_), std::move(value));
    }
    return true;
  }
  bool open(const Value& container) {
    if (std::ssize(open_) >= max_nesting) throw_too_deep();
    add(container);
    open_.push_back(container);
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view subject_;
  std::vector<Value> open_;
  Value key_;
};

}  // namespace

Value read_json(std::string_view text, std::string_view subject) {
  JsonReader reader(subject);
  nlohmann::json::sax_parse(text, &reader);
  return reader.root;
}

}  // namespace hodcart::detail
