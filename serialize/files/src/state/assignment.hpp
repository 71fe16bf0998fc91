#pragma once

// Copying saved tensors into live ones, with every check made before the first copy.

#include <hodcart/value.hpp>
#include <map>
#include <optional>

namespace hodcart::detail {

struct Assignment {
  std::string name;
  at::Tensor target;
  at::Tensor source;
};

/// Why the source cannot be copied into the target, as "has shape [2], but ...".
std::optional<std::string> why_not_assignable(const at::Tensor& source, const at::Tensor& target);
/// The part of that which asks whether a finite value would not stay so.
std::optional<std::string> why_not_in_range(const at::Tensor& source, at::ScalarType dtype);

/// Whether `why_not_assignable` reads the source's elements.
bool depends_on_values(const at::Tensor& source, const at::Tensor& target);

/// For each assignment, why it cannot hold along with the others, or nothing. Targets may share
/// memory, with each other or with themselves.
std::vector<std::optional<std::string>> conflicts_among(const std::vector<Assignment>& assignments);

/// Lets `conflicts_among` judge assignments whose sources are never in memory together.
class StandIns {
 public:
  /// For all that may be assigned. Their sources are not needed.
  explicit StandIns(const std::vector<Assignment>& planned);

  /// Whether it can be in a conflict at all.
  [[nodiscard]] bool is_needed(const std::string& name) const { return shared_.contains(name); }
  /// One that conflicts as `real` does, and does not hold its source. For a plainly tied weight it
  /// assigns a hash of the values to one number; for other overlaps it has a copy of them.
  [[nodiscard]] Assignment of(const Assignment& real) const;

 private:
  std::map<std::string, at::Tensor> shared_;  // That number, or an undefined tensor.
};

/// Whether writing all of `whole` writes all of `part`.
bool covers(const at::Tensor& whole, const at::Tensor& part);

void assign_all(std::vector<Assignment> assignments);

}  // namespace hodcart::detail
