#include "state/saved_names.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <hodcart/detail/describe.hpp>

#include "key_path.hpp"

namespace hodcart::detail {

void add_once(Dict& flat, const std::string& name, const Value& leaf) {
  if (flat.contains(name)) fail("two entries have the name ", quote(name));
  flat.set(name, leaf);
}

Dict SavedNames::flattened(const Value& state) {
  if (!children(state))
    fail("expected a state_dict or a list of tensors, not ", describe(state.kind()));
  Dict flat;
  for_each_leaf(state, {}, [&](const std::string& saved, const Value& leaf, Met met) {
    if (met == Met::empty) return;
    const std::string name = name_for(saved);
    if (!name.empty() || !options_.rename) add_once(flat, name, leaf);
  });
  return flat;
}

// tch-rs writes "|" for each dot.
std::string SavedNames::name_for(const std::string& saved) {
  std::string name = renamed(saved);
  if (wanted_.contains(name)) return name;
  std::string dotted = renamed(boost::replace_all_copy(saved, "|", "."));
  return wanted_.contains(dotted) ? dotted : name;
}

std::string SavedNames::renamed(const std::string& saved) {
  const std::string& prefix = options_.strip_prefix;
  std::string name = saved.substr(saved.starts_with(prefix) ? prefix.size() : 0);
  if (!options_.rename) return name;
  if (!renamed_.contains(name)) renamed_.set(name, options_.rename(name));
  return renamed_[name].as<std::string>();
}

}  // namespace hodcart::detail
