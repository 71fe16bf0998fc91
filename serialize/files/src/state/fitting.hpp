#pragma once

// Whether a saved state fits a module. `wanted` has the module's tensors, and `given` the saved
// values, both by the module's names.

#include <hodcart/params.hpp>

#include "state/assignment.hpp"

namespace hodcart::detail {

/// A report, and the same in words.
class Findings {
 public:
  void note(std::vector<std::string> ParamsReport::* list, const std::string& name,
            std::string_view problem);
  void refuse_any(std::string_view advice) const;

  ParamsReport report;

 private:
  [[nodiscard]] std::string prefix_hint() const;

  std::string problems_;
};

/// The source, without the differences that old files and cast modules have by right.
at::Tensor adapted(const std::string& name, at::Tensor source, const at::Tensor& target);

std::vector<Assignment> fitting_alone(const Dict& wanted, const Dict& given, Findings& findings);
std::vector<Assignment> fitting_together(std::vector<Assignment> each_alone, Findings& findings);

/// `state` is asked only for its layers' versions, whose names start with `prefix`.
void note_missing(const Dict& wanted, const Dict& given, const std::vector<Assignment>& assignments,
                  const Value& state, const std::string& prefix, Findings& findings);
void note_unexpected(const Dict& wanted, const Dict& given, Findings& findings);

}  // namespace hodcart::detail
