#include <cmath>
#include <hodcart/detail/deferred.hpp>
#include <hodcart/detail/numpy.hpp>
#include <set>

#include "commands.hpp"
#include "leaves.hpp"
#include "reading.hpp"

namespace hodcart::cli {
namespace {

using detail::concat;
using detail::describe;
using Kind = Value::Kind;
using Difference = std::optional<std::string>;

at::Tensor flat_elements(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.is_quantized() ? tensor.dequantize() : tensor.detach().to_dense();
  const at::Tensor packed = dense.resolve_conj().resolve_neg().contiguous();
  return packed.as_strided({packed.numel()}, {1});
}

template <class Number>
double distance_between(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    // Large integers can be equal as doubles.
    const auto larger = static_cast<std::uint64_t>(std::max(a, b));
    return static_cast<double>(larger - static_cast<std::uint64_t>(std::min(a, b)));
  } else if constexpr (std::is_floating_point_v<Number>) {
    return std::abs(static_cast<double>(a) - static_cast<double>(b));
  } else {
    return std::abs(a - b);
  }
}

class Errors {
 public:
  void add(const at::Tensor& a, const at::Tensor& b) {
    const auto are_both = [&](at::ScalarType dtype) {
      return a.scalar_type() == dtype && b.scalar_type() == dtype;
    };
    const auto fits_float = [](const at::Tensor& tensor) {
      return tensor.element_size() <= 2 || tensor.scalar_type() == at::kFloat;
    };
    if (are_both(a.scalar_type()) &&
        std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0) {
      return;
    }
    if (a.is_complex() || b.is_complex()) return add_as<c10::complex<double>>(a, b);
    if (are_both(at::kLong)) return add_as<std::int64_t>(a, b);
    if (are_both(at::kUInt64)) return add_as<std::uint64_t>(a, b);
    if (fits_float(a) && fits_float(b)) return add_as<float>(a, b);
    add_as<double>(a, b);
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] double largest() const { return std::bit_cast<double>(largest_bits_); }

 private:
  template <class Number>
  void add_as(const at::Tensor& first, const at::Tensor& second) {
    const at::Tensor firsts = first.to(c10::CppTypeToScalarType<Number>::value);
    const at::Tensor seconds = second.to(firsts.scalar_type());
    const std::span a(static_cast<const Number*>(firsts.const_data_ptr()), firsts.numel());
    const auto* b = static_cast<const Number*>(seconds.const_data_ptr());
    std::int64_t count = 0;
    std::uint64_t largest_bits = largest_bits_;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const double error = distance_between(a[i], b[i]);
      // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
      if (!std::isfinite(error) && (a[i] == b[i] || (a[i] != a[i] && b[i] != b[i]))) continue;
      count += error != 0 ? 1 : 0;
      largest_bits = std::max(largest_bits, std::bit_cast<std::uint64_t>(std::abs(error)));
    }
    count_ += count;
    largest_bits_ = largest_bits;
  }

  std::int64_t count_ = 0;
  std::uint64_t largest_bits_ = 0;  // Sizes sort as their bits do, with NaN above them all.
};

Difference compare_tensors(const at::Tensor& first, const at::Tensor& second) {
  if (first.sizes() != second.sizes())
    return concat("shape ", first.sizes(), " against ", second.sizes());
  std::string text;
  if (first.dtype() != second.dtype()) {
    text = concat(detail::dtype_name(first.scalar_type()), " against ",
                  detail::dtype_name(second.scalar_type()));
  }
  if (first.is_meta() != second.is_meta()) return "only one has data";
  if (!first.is_meta()) {
    constexpr std::int64_t at_once = 1 << 15;  // They stay in the cache.
    const at::Tensor a = flat_elements(detail::with_data(first));
    const at::Tensor b = flat_elements(detail::with_data(second));
    Errors errors;
    try {
      for (std::int64_t start = 0; start < a.numel(); start += at_once) {
        errors.add(a.slice(0, start, start + at_once), b.slice(0, start, start + at_once));
      }
    } catch (const c10::NotImplementedError&) {
      return "the bits differ";  // A dtype without arithmetic.
    }
    if (errors.count() > 0) {
      text += fmt::format("{}{} of {} elements differ, largest error {:.6g}",
                          text.empty() ? "" : "; ", errors.count(), a.numel(), errors.largest());
    }
  }
  return text.empty() ? Difference() : text;
}

bool is_number(const Value& value) {
  return value.kind() == Kind::integer || value.kind() == Kind::real;
}

bool is_same_plain_value(const Value& a, const Value& b) {
  if (a.kind() >= Kind::list && a.kind() <= Kind::vec) {
    if (b.kind() < Kind::list || b.kind() > Kind::vec) return false;
    const detail::Named ours = *detail::children(a);
    return std::ranges::equal(ours, *detail::children(b), [](const auto& x, const auto& y) {
      return is_same_plain_value(x.second, y.second);
    });
  }
  if (is_number(a) && is_number(b)) return Dict{{a, true}}.contains(b);
  if (a.kind() != b.kind()) return false;
  const auto bytes = [](const Value& value) {
    const bool is_lua = value.kind() == Kind::object &&
                        detail::object_node(value).form == detail::ObjectNode::Form::lua_function;
    return serialize(value, {.format = is_lua ? Format::t7 : Format::torch});
  };
  return bytes(a) == bytes(b);
}

Difference compare(const Value& a, const Value& b) {
  if (has_elements(a) && has_elements(b)) return compare_tensors(tensor_in(a), tensor_in(b));
  if (is_same_plain_value(detail::plain(a), detail::plain(b))) return std::nullopt;
  const bool is_code = a.kind() == Kind::string && detail::held_text(a).starts_with("  ") &&
                       detail::held_text(a).ends_with('\n');
  return is_code || describe(a) == describe(b) ? "the contents differ"
                                               : concat(describe(a), " against ", describe(b));
}

/// One file's side of a comparison.
class Side {
 public:
  explicit Side(const std::string& path)
      : path_(path),
        contents_(read_file(path, detail::Reading::borrowed)),
        details_(detail::details_in(contents_.value)) {
    for (const detail::Detail& found : details_)
      owners_.emplace(found.owner_name, found.owner.kind());
  }

  /// A model and its state_dict are equal, so settings and code count only where both sides can
  /// have them. Every tensor counts.
  [[nodiscard]] detail::Named leaves_against(const Side& other) const {
    detail::Named leaves = leaves_of(contents_.value);
    const Format format = contents_.format;
    const bool is_like_for_like = format == other.contents_.format &&
                                  (format == Format::safetensors || format == Format::torchscript);
    for (const detail::Detail& found : details_) {
      const bool is_of_root = found.owner_name.empty() && found.owner.kind() == Kind::dict;
      const bool both_have_owner = other.owners_.contains({found.owner_name, found.owner.kind()});
      if (has_elements(found.value) || found.owner.kind() == Kind::tensor || both_have_owner ||
          (is_of_root && is_like_for_like)) {
        leaves.emplace_back(found.name, found.value);
      }
    }
    if (!other.contents_.script.empty())
      leaves.insert(leaves.end(), contents_.script.begin(), contents_.script.end());
    check_expansion(path_, contents_, dense_bytes(leaves));
    return leaves;
  }

 private:
  std::string path_;
  detail::Contents contents_;
  std::vector<detail::Detail> details_;
  std::set<std::pair<std::string, Kind>> owners_;
};

}  // namespace

bool diff(const std::string& first, const std::string& second) {
  const Side first_side(first);
  const Side second_side(second);
  const detail::Named ours = first_side.leaves_against(second_side);
  // Two keys can have one name, as 1 and "1" do. They are paired in order.
  std::multimap<std::string, Value> theirs;
  for (auto& leaf : second_side.leaves_against(first_side)) theirs.insert(std::move(leaf));

  std::ostringstream report;
  report.exceptions(std::ios::badbit);
  const auto note = [&](const std::string& name, const std::string& text) {
    report << (name.empty() ? "the value" : detail::printable(name)) << ": " << text << '\n';
  };
  {
    ProgressLine progress("comparing");
    const auto total = static_cast<std::uint64_t>(dense_bytes(ours));
    std::uint64_t done = 0;
    for (const auto& [name, value] : ours) {
      const auto other = theirs.lower_bound(name);
      if (other == theirs.end() || other->first != name) {
        note(name, "only in " + detail::printable(first));
        continue;
      }
      if (const Difference difference = compare(value, other->second)) note(name, *difference);
      theirs.erase(other);
      if (has_elements(value)) progress(done += dense_bytes(tensor_in(value)), total);
    }
  }
  for (const auto& [name, value] : theirs) note(name, "only in " + detail::printable(second));
  std::cout << report.view();
  return !report.view().empty();
}

}  // namespace hodcart::cli
