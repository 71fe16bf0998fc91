#pragma once

// What the commands have in common: reading a file in view of the user, and its tensors' elements.

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <hodcart/detail/contents.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <iostream>

namespace hodcart::cli {

inline std::string size_text(double bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, units.at(unit));
}

/// Shows on stderr how long work is going: one changing line on a terminal, else a line now and
/// then.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view activity) : activity_(detail::printable(activity)) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_ && is_terminal_) std::cerr << "\r\033[K";
  }

  void operator()(std::uint64_t done, std::uint64_t total) {
    using namespace std::chrono_literals;
    const auto now = std::chrono::steady_clock::now();
    if (now - last_shown_ < (is_terminal_ ? 200ms : 2s)) return;
    last_shown_ = now;
    is_shown_ = true;
    std::cerr << (is_terminal_ ? "\r\033[K" : "") << activity_ << ": " << size_text(done)
              << (total == 0 ? "" : " of " + size_text(total)) << (is_terminal_ ? "" : "\n");
  }

 private:
  std::string activity_;
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_shown_ = false;
};

inline detail::Contents read_file(const std::string& path, bool is_outline = false) {
  ProgressLine progress("reading " + path);
  return detail::load_contents(path, {.device = at::kCPU, .progress = std::ref(progress)},
                               is_outline);
}

/// Names in a Torch7 file are Lua's, which count from 1.
inline int first_index(Format format) {
  return format == Format::t7 || format == Format::t7_ascii ? 1 : 0;
}

using detail::has_elements;

/// A storage counts as a tensor of one dimension.
inline at::Tensor tensor_in(const Value& value) {
  if (value.kind() == Value::Kind::tensor) return value.as<at::Tensor>();
  const auto [storage, dtype] = value.as<TypedStorage>();
  return detail::flat_view_of(storage, at::isQIntType(dtype) ? at::toUnderlying(dtype) : dtype);
}

inline detail::Named leaves_of(const Value& root) {
  detail::Named leaves;
  detail::for_each_leaf(root, {.enters_nested_tensors = true},
                        [&](const std::string& name, const Value& leaf, detail::Met met) {
                          if (met == detail::Met::empty && leaf.kind() == Value::Kind::object)
                            return;
                          leaves.emplace_back(name,
                                              met == detail::Met::repeated ? "(a cycle)" : leaf);
                        });
  return leaves;
}

/// The tensors and storages that have no name in a state_dict, by the way to them.
inline detail::Named unnamed_tensors(const Value& root, int first_index = 0) {
  detail::Named tensors;
  for (detail::Detail& found : detail::details_in(root, first_index)) {
    if (has_elements(found.value))
      tensors.emplace_back(std::move(found.name), std::move(found.value));
  }
  return tensors;
}

inline double dense_bytes(const at::Tensor& tensor) {
  return static_cast<double>(tensor.numel()) * static_cast<double>(tensor.element_size());
}

inline double dense_bytes(const detail::Named& leaves) {
  double bytes = 0;
  for (const auto& [name, leaf] : leaves) {
    if (has_elements(leaf) && !tensor_in(leaf).is_meta()) bytes += dense_bytes(tensor_in(leaf));
  }
  return bytes;
}

/// Expanded and sparse tensors can describe far more elements than their file holds.
inline void check_expansion(const std::string& path, const detail::Contents& contents,
                            double bytes) {
  if (bytes > 0x1p30 + 1000.0 * static_cast<double>(contents.file_bytes)) {
    detail::fail(detail::printable(path), ": its tensors expand to ", size_text(bytes),
                 ", which is more than 1 GiB plus 1,000 times its size");
  }
}

}  // namespace hodcart::cli
