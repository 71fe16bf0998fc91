#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/writer.hpp>

namespace hodcart::detail {
namespace {

class Walk {
 public:
  using Visit = std::function<void(const std::string&, const Value&, Met)>;
  Walk(const WalkOptions& options, const Visit& visit) : options_(options), visit_(visit) {}

  void enter(const Value& value) {
    const bool is_nested = options_.enters_nested_tensors && value.kind() == Value::Kind::tensor &&
                           held_tensor(value).is_nested();
    if (value.kind() < Value::Kind::list && !is_nested) return visit_(name_, value, Met::leaf);
    const void* identity = identity_of(value);
    const auto [place, is_new] = met_.try_emplace(identity);
    if (is_new) {
      place->second = std::make_unique<Container>(
          Container{value, children_or_components(value, options_.first_index)});
    }
    Container& container = *place->second;
    if (!container.contents) return visit_(name_, value, Met::leaf);
    if (container.contents->empty()) return visit_(name_, value, Met::empty);
    if (container.is_open || (options_.enters_once && !is_new)) {
      return visit_(name_, value, Met::repeated);
    }

    one_level_down(depth_, [&] {
      const std::size_t length = name_.size();
      container.is_open = true;
      for (const auto& [key, child] : *container.contents) {
        name_.append(depth_ > 1 ? "." : "").append(key);
        budget_.charge(is_new, name_.size());
        enter(child);
        name_.resize(length);
      }
      container.is_open = false;
    });
  }

 private:
  struct Container {
    Value held;  // So that no other takes its address.
    std::optional<Named> contents;
    bool is_open = false;
  };

  const WalkOptions& options_;
  const Visit& visit_;
  boost::unordered_flat_map<const void*, std::unique_ptr<Container>> met_;
  std::string name_;
  PathBudget budget_;
  int depth_ = 0;
};

}  // namespace

void PathBudget::charge(bool is_first_visit, std::size_t name_bytes) {
  constexpr std::int64_t per_visit = 64;
  constexpr std::int64_t earned_by_first_visit = 4096;
  left_ += (is_first_visit ? earned_by_first_visit : 0) - per_visit - name_bytes;
  if (left_ < 0) throw TooManyPaths("the names of its paths would be far larger than the value");
}

void for_each_leaf(const Value& root, const WalkOptions& options,
                   const std::function<void(const std::string&, const Value&, Met)>& visit) {
  Walk(options, visit).enter(root);
}

}  // namespace hodcart::detail
