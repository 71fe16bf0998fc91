#pragma once

// Copying saved tensors into live ones, with every check made before the first copy.

#include <hodcart/value.hpp>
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

/// For each assignment, why it cannot hold along with the others, or nothing. Targets may share
/// memory, with each other or with themselves.
std::vector<std::optional<std::string>> conflicts_among(const std::vector<Assignment>& assignments);

/// Whether writing all of `whole` writes all of `part`.
bool covers(const at::Tensor& whole, const at::Tensor& part);

void assign_all(std::vector<Assignment> assignments);

}  // namespace hodcart::detail
