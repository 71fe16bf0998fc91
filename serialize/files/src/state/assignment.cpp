#include "state/assignment.hpp"

#include <ATen/ops/aminmax.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/message.hpp>

#include "tensor_data.hpp"

namespace hodcart::detail {
namespace {

/// The addresses of a dense tensor's first byte and of the one after its last.
std::pair<std::uintptr_t, std::uintptr_t> memory_of(const at::Tensor& tensor) {
  if (why_not_dense(tensor) != nullptr || tensor.numel() == 0) return {};
  std::int64_t last = 0;
  for (std::int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.size(d) - 1) * tensor.stride(d);
  const auto first = reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr());
  return {first, first + (last + 1) * tensor.element_size()};
}

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  return memory_of(a) == memory_of(b) && a.sizes() == b.sizes() && a.strides() == b.strides() &&
         a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

// libtorch refuses to write to an expanded tensor, so each element is written once.
void assign(at::Tensor target, at::Tensor source) {
  const c10::InferenceMode like_target(target.is_inference());
  const at::NoGradGuard no_grad;
  for (std::int64_t d = 0; why_not_dense(target) == nullptr && d < target.dim(); ++d) {
    if (target.stride(d) != 0 || target.size(d) < 2) continue;
    target = target.narrow(d, 0, 1);
    source = source.narrow(d, 0, 1);
  }
  target.copy_(source);
}

bool has_same_bits(const at::Tensor& a, const at::Tensor& b) {
  const auto bytes = [](const at::Tensor& tensor) {
    const at::Tensor packed = tensor.resolve_conj().resolve_neg().contiguous();
    return packed.as_strided({packed.numel()}, {1}).view(at::kByte);
  };
  return bytes(a).equal(bytes(b));
}

constexpr std::int64_t piece_elements = 1 << 17;

double largest_finite_size(const at::Tensor& values) {
  const at::ScalarType dtype = values.scalar_type();
  // One pass finds it, unless there is an infinity or a NaN. Strided values would be copied whole.
  if (values.is_contiguous() && at::isFloatingType(dtype) && values.element_size() > 1) {
    const auto [least, most] = at::aminmax(values);
    const auto size = at::maximum(least.abs(), most.abs()).item<double>();
    if (std::isfinite(size)) return size;
  }
  double largest = 0;
  for_each_piece(values, piece_elements, [&](const at::Tensor& piece) {
    const at::Tensor sizes = piece.to(dtype == at::kDouble ? dtype : at::kFloat).abs();
    largest = std::max(largest, sizes.nan_to_num_(0, 0, 0).max().item<double>());
  });
  return largest;
}

bool is_wide_enough(at::ScalarType from, at::ScalarType to) {
  return from == to || to == at::kDouble || (to == at::kFloat && from != at::kDouble);
}

/// The assignments whose targets lie in one stretch of memory, for each such stretch.
std::vector<std::vector<std::size_t>> overlapping_groups(const std::vector<Assignment>& all) {
  std::multimap<std::pair<std::uintptr_t, std::uintptr_t>, std::size_t> by_memory;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto memory = memory_of(all[i].target);
    if (memory.second != 0) by_memory.emplace(memory, i);
  }
  std::vector<std::vector<std::size_t>> groups;
  std::uintptr_t end = 0;
  for (const auto& [memory, i] : by_memory) {
    if (memory.first >= end) groups.emplace_back();
    groups.back().push_back(i);
    end = std::max(end, memory.second);
  }
  return groups;
}

bool has_one_target(const std::vector<Assignment>& all, const std::vector<std::size_t>& group) {
  const at::Tensor& first = all[group[0]].target;
  return first.is_non_overlapping_and_dense() &&
         std::ranges::all_of(group, [&](auto i) { return is_same_view(all[i].target, first); });
}

// The assignments are tried on a copy of the targets that shares memory as they do.
void find_conflicts(const std::vector<Assignment>& all, const std::vector<std::size_t>& overlapping,
                    std::vector<std::optional<std::string>>& conflicts) {
  const auto has_first_source = [&](std::size_t i) {
    return is_same_view(all[i].source, all[overlapping[0]].source);
  };
  if (has_one_target(all, overlapping) && std::ranges::all_of(overlapping, has_first_source))
    return;
  std::vector<at::Tensor> trial(overlapping.size());
  for (std::size_t i = 0; i < trial.size(); ++i) trial[i] = all[overlapping[i]].target.detach();
  std::tie(trial) = unpack<std::vector<at::Tensor>>(pack(Handoff::copy, trial));
  for (std::size_t i = 0; i < trial.size(); ++i) assign(trial[i], all[overlapping[i]].source);
  bool agree = true;
  for (std::size_t i = 0; i < trial.size() && agree; ++i) {
    agree = has_same_bits(trial[i], all[overlapping[i]].source.detach().to(trial[i].options()));
  }
  for (std::size_t i = 0; i < overlapping.size() && !agree; ++i) {
    conflicts[overlapping[i]] =
        overlapping.size() == 1
            ? "has different values for elements that are one in the module"
            : concat("shares memory with ", quote(all[overlapping[i == 0 ? 1 : 0]].name),
                     " in the module, but their saved values differ");
  }
}

}  // namespace

std::optional<std::string> why_not_in_range(const at::Tensor& source, at::ScalarType dtype) {
  const at::ScalarType from = c10::toRealValueType(source.scalar_type());
  const at::ScalarType to = c10::toRealValueType(dtype);
  if (is_wide_enough(from, to) || !at::isFloatingType(to) || source.is_quantized())
    return std::nullopt;

  at::Tensor values =
      is_sparse_layout(source.layout()) ? sparse_parts(source).back() : source.detach();
  if (values.numel() == 0) return std::nullopt;
  if (values.is_complex()) values = at::view_as_real(values.resolve_conj());
  const double largest = largest_finite_size(values);
  const auto converted =
      at::scalar_tensor(largest, at::kDouble).to(to).to(at::kDouble).item<double>();
  // Some 8-bit dtypes stop at their largest value. Rounding alone never loses a half of a large
  // one.
  if (std::isfinite(converted) && (largest < 1 || converted > largest / 2)) return std::nullopt;
  return concat("has a value of size ", largest, ", which is too large for ", dtype_name(dtype));
}

std::optional<std::string> why_not_assignable(const at::Tensor& source, const at::Tensor& target) {
  if (!source.defined() || source.is_meta() || target.is_meta()) return "has no data on one side";
  if (source.is_nested() || target.is_nested()) return "is a nested tensor on one side";
  if (source.sizes() != target.sizes()) {
    return concat("has shape ", source.sizes(), ", but the module expects ", target.sizes());
  }
  if (source.layout() != target.layout()) {
    return concat("has the layout ", source.layout(), ", but the module expects ", target.layout());
  }
  const at::ScalarType from = source.scalar_type();
  const at::ScalarType to = target.scalar_type();
  const bool is_rounded = (at::isFloatingType(from) && at::isFloatingType(to)) ||
                          (at::isComplexType(from) && at::isComplexType(to));
  try {
    // Whole numbers for a parameter are quantized weights without their scales.
    const bool may_be_exact = !source.is_quantized() && !source.is_complex() &&
                              !target.is_quantized() &&
                              (from == at::kBool || !target.requires_grad());
    const auto is_exact = [&] {
      const at::Tensor dense = source.detach().to_dense();
      return dense.to(to).to(from).equal(dense) &&
             dense.to(to).to(at::kDouble).equal(dense.to(at::kDouble));
    };
    if (from != to && !is_rounded && !(may_be_exact && is_exact())) {
      return concat("is ", dtype_name(from), ", but the module expects ", dtype_name(to));
    }
    if (why_not_dense(target) != nullptr) assign(target.detach().clone(), source);
    return why_not_in_range(source, to);
  } catch (const c10::Error& error) {
    return "cannot be copied in: " + printable(error.what_without_backtrace());
  }
}

bool depends_on_values(const at::Tensor& source, const at::Tensor& target) {
  const at::ScalarType from = source.scalar_type();
  const at::ScalarType to = target.scalar_type();
  const bool always_fits = from == to || (at::isFloatingType(from) && at::isFloatingType(to) &&
                                          is_wide_enough(from, to));
  return !always_fits || why_not_dense(target) != nullptr;
}

std::vector<std::optional<std::string>> conflicts_among(
    const std::vector<Assignment>& assignments) {
  std::vector<std::optional<std::string>> conflicts(assignments.size());
  for (const auto& group : overlapping_groups(assignments)) {
    find_conflicts(assignments, group, conflicts);
  }
  return conflicts;
}

StandIns::StandIns(const std::vector<Assignment>& planned) {
  for (const auto& group : overlapping_groups(planned)) {
    const bool is_plain = has_one_target(planned, group);
    if (is_plain && group.size() == 1) continue;
    const at::Tensor number = is_plain ? at::scalar_tensor(0, at::kLong) : at::Tensor();
    for (const std::size_t i : group) shared_.emplace(planned[i].name, number);
  }
}

Assignment StandIns::of(const Assignment& real) const {
  const at::Tensor& number = shared_.at(real.name);
  if (!number.defined()) return {real.name, real.target, real.source.detach().clone()};
  std::size_t hash = 0;
  for_each_piece(real.source.detach(), piece_elements, [&](const at::Tensor& piece) {
    for_each_chunk(piece.to(real.target.scalar_type()), [&](std::string_view bytes) {
      boost::hash_combine(hash, std::hash<std::string_view>()(bytes));
    });
  });
  return {real.name, number, at::scalar_tensor(static_cast<std::int64_t>(hash), at::kLong)};
}

bool covers(const at::Tensor& whole, const at::Tensor& part) {
  if (whole.is_same(part)) return true;
  const auto [begin, end] = memory_of(whole);
  const auto [first, last] = memory_of(part);
  return last != 0 && (is_same_view(whole, part) ||
                       (begin <= first && last <= end && whole.is_non_overlapping_and_dense()));
}

// A source in the module's own memory could be overwritten before it is read.
void assign_all(std::vector<Assignment> assignments) {
  const auto storage = [](const at::Tensor& tensor) -> const void* {
    return tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
  };
  boost::unordered_flat_set<const void*> targets;
  for (const Assignment& each : assignments) targets.insert(storage(each.target));
  for (Assignment& each : assignments) {
    if (targets.contains(storage(each.source))) each.source = each.source.detach().clone();
  }
  for (const Assignment& each : assignments) assign(each.target, each.source);
}

}  // namespace hodcart::detail
