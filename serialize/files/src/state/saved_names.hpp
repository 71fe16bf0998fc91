#pragma once

#include <hodcart/params.hpp>

namespace hodcart::detail {

/// Throws Error if `flat` has that name already.
void add_once(Dict& flat, const std::string& name, const Value& leaf);

/// From saved names to the module's. The user's function hears of each name once.
class SavedNames {
 public:
  SavedNames(const LoadParamsOptions& options, const Dict& wanted)
      : options_(options), wanted_(wanted) {}

  /// The leaves of a state, by the module's names.
  Dict flattened(const Value& state);

 private:
  std::string name_for(const std::string& saved);
  std::string renamed(const std::string& saved);

  const LoadParamsOptions& options_;
  Dict wanted_;
  Dict renamed_;
};

}  // namespace hodcart::detail
