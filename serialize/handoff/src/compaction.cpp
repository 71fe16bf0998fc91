// Views are parted into groups that share no byte, and each group is squeezed:
// - Views whose spans do not meet are parted.
// - Views that differ only in the order of their dimensions are packed.
// - Otherwise, for each stride, the storage is seen as rows of that length. Views whose columns do
//   not meet are parted, and columns that no view uses are cut out.

#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <hodcart/detail/compaction.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <numeric>
#include <set>

namespace hodcart::detail {
namespace {

using Dimension = Compaction::Dimension;
using Move = Compaction::Move;
using Segment = Compaction::Segment;

bool is_step(const Dimension& dimension) { return dimension.size > 1 && dimension.from > 0; }

std::int64_t rounded_up(std::int64_t number, std::int64_t unit) {
  return (number + unit - 1) / unit * unit;
}

/// A tensor on its way to its place.
struct MovingView {
  MovingView(const at::Tensor& tensor, std::size_t position)
      : index(position), width(tensor.element_size()), from(tensor.storage_offset() * width) {
    for (std::int64_t d = 0; d < tensor.dim(); ++d) {
      dimensions.push_back({tensor.size(d), tensor.stride(d) * width, tensor.stride(d) * width});
    }
  }

  /// How far it reaches along the dimensions that stay inside rows of this length; 0 means any.
  [[nodiscard]] std::int64_t extent(std::int64_t row = 0) const {
    std::int64_t bytes = width;
    for (const Dimension& d : dimensions) {
      if (row == 0 || d.to % row != 0) bytes += (d.size - 1) * d.to;
    }
    return bytes;
  }
  [[nodiscard]] std::int64_t end() const { return to + extent(); }

  [[nodiscard]] c10::SmallVector<Dimension*, 6> steps_outwards() {
    c10::SmallVector<Dimension*, 6> steps;
    for (Dimension& d : dimensions) {
      if (is_step(d)) steps.push_back(&d);
    }
    std::ranges::stable_sort(steps, {}, &Dimension::to);
    return steps;
  }

  /// With the dimensions joined wherever one only carries on another.
  [[nodiscard]] Move move() {
    Move joined{from, to, {{width, 1, 1}}};
    for (const Dimension* outer : steps_outwards()) {
      Dimension& inner = joined.dimensions.back();
      const std::int64_t ratio = outer->to / inner.to;
      if (ratio <= inner.size && outer->to == ratio * inner.to &&
          outer->from == ratio * inner.from) {
        inner.size += ratio * (outer->size - 1);
      } else {
        joined.dimensions.push_back(*outer);
      }
    }
    return joined;
  }

  /// Closes its gaps, unless it overlaps itself.
  bool pack() {
    const auto steps = steps_outwards();
    std::int64_t reached = width;
    for (const Dimension* d : steps) {
      if (d->to < reached) return false;
      reached += (d->size - 1) * d->to;
    }
    std::int64_t stride = width;
    for (Dimension* d : steps) d->to = std::exchange(stride, stride * d->size);
    return true;
  }

  std::size_t index;
  std::int64_t width;
  std::int64_t from;
  std::int64_t to = from;
  c10::SmallVector<Dimension, 6> dimensions;
};

using Group = std::span<MovingView>;

double bytes_moved(const Move& move) {
  double bytes = 1;
  for (const Dimension& d : move.dimensions) bytes *= static_cast<double>(d.size);
  return bytes;
}

/// Whether its one move writes each of its bytes, in order.
bool is_one_stream(const Segment& segment) {
  if (segment.moves.size() != 1) return false;
  std::int64_t reached = 1;
  for (const Dimension& d : segment.moves[0].dimensions) {
    if (d.to != std::exchange(reached, reached * d.size)) return false;
  }
  return reached == segment.bytes;
}

/// Sorts the views by `begin`, and cuts wherever none of the earlier ones reaches the next.
std::vector<Group> parted(Group group, auto begin, auto end) {
  std::ranges::stable_sort(group, {}, begin);
  std::vector<Group> parts;
  std::int64_t reached = 0;
  for (MovingView& view : group) {
    if (parts.empty() || begin(view) >= reached) parts.emplace_back(&view, 0);
    parts.back() = {parts.back().data(), parts.back().size() + 1};
    reached = std::max(reached, end(view));
  }
  return parts;
}

std::vector<Group> parted_by_span(Group group) {
  return parted(
      group, [](const MovingView& view) { return view.to; },
      [](const MovingView& view) { return view.end(); });
}

std::int64_t widest(Group group) { return std::ranges::max(group, {}, &MovingView::width).width; }

class Planner {
 public:
  // Interleaved views, such as the thirds of a fused weight, may reach every byte between them.
  void place_all(Group views) {
    for (const Group group : parted_by_span(views)) {
      const std::vector<MovingView> before(group.begin(), group.end());
      const std::size_t first = segments.size();
      const Move span = span_of(group);
      place(group);
      std::int64_t reached = 0;
      for (const Segment& segment : std::span(segments).subspan(first)) {
        if (is_one_stream(segment)) reached += segment.bytes;
      }
      if (reached != span.dimensions[0].size || segments.size() == first + 1) continue;
      segments.erase(segments.begin() + first, segments.end());
      std::ranges::copy(before, group.begin());
      append(group, {span});
    }
  }

  [[nodiscard]] std::int64_t end() const {
    return segments.empty() ? 0 : segments.back().start + segments.back().bytes;
  }

  void pad_to(std::int64_t remainder, std::int64_t unit) {
    const std::int64_t bytes = ((remainder - end()) % unit + unit) % unit;
    if (bytes > 0) segments.push_back({end(), bytes});
  }

  std::vector<Segment> segments;

 private:
  /// The group must be sorted by where its views begin.
  static Move span_of(Group group) {
    const std::int64_t end = std::ranges::max(group, {}, &MovingView::end).end();
    return {group[0].from, group[0].to, {{end - group[0].to, 1, 1}}};
  }

  static bool is_covered_by_runs(Group group) {
    std::int64_t reached = group[0].to;
    for (MovingView& view : group) {
      if (view.move().dimensions.size() > 1) continue;
      if (view.to > reached || view.from - view.to != group[0].from - group[0].to) return false;
      reached = std::max(reached, view.end());
    }
    return reached == std::ranges::max(group, {}, &MovingView::end).end();
  }

  static bool pack_together(Group group) {
    std::vector<MovingView> packed(group.begin(), group.end());
    for (MovingView& view : packed) {
      if (!view.pack() || view.move() != packed[0].move()) return false;
    }
    std::ranges::copy(packed, group.begin());
    return true;
  }

  void place(Group views) {
    for (const Group group : parted_by_span(views)) {
      if (is_covered_by_runs(group)) {
        append(group, {span_of(group)});
      } else if (pack_together(group)) {
        append(group, {group[0].move()});
      } else if (!place_as_rows(group)) {
        std::ranges::stable_sort(group, {}, &MovingView::to);
        std::vector<Move> moves;
        for (MovingView& view : group) moves.push_back(view.move());
        moves.erase(std::unique(moves.begin(), moves.end()), moves.end());
        append(group, std::move(moves));
      }
    }
  }

  bool place_as_rows(Group group) {
    std::set<std::int64_t, std::greater<>> strides;
    for (MovingView& view : group) {
      for (const Dimension* d : view.steps_outwards()) strides.insert(d->to);
    }
    const std::int64_t unit = widest(group);
    return std::ranges::any_of(strides, [&](std::int64_t row) {
      return row % unit == 0 && place_as_rows(group, row, unit);
    });
  }

  /// A column at which rows can begin, so that no view runs over from one into the next.
  static std::optional<std::int64_t> first_column(Group group, std::int64_t row) {
    std::ranges::stable_sort(group, {}, [&](const MovingView& view) { return view.to % row; });
    std::int64_t reached = 0;
    for (const MovingView& view : group) {
      reached = std::max(reached, view.to % row + view.extent(row) - row);
    }
    for (const MovingView& view : group) {
      if (view.to % row >= reached) return view.to % row;
      reached = std::max(reached, view.to % row + view.extent(row));
    }
    return std::nullopt;
  }

  bool place_as_rows(Group group, std::int64_t row, std::int64_t unit) {
    const std::optional<std::int64_t> first = first_column(group, row);
    if (!first) return false;
    const auto begin = [&](const MovingView& view) { return (view.to + row - *first) % row; };
    const auto end = [&](const MovingView& view) { return begin(view) + view.extent(row); };
    if (const std::vector<Group> parts = parted(group, begin, end); parts.size() > 1) {
      for (const Group part : parts) place(part);
      return true;
    }
    const std::int64_t used = rounded_up(end(std::ranges::max(group, {}, end)), unit);
    if (used >= row) return false;
    for (MovingView& view : group) {
      view.to = (view.to + row - *first) / row * used + begin(view) + *first % unit;
      for (Dimension* d : view.steps_outwards()) {
        if (d->to % row == 0) d->to = d->to / row * used;
      }
    }
    place(group);
    return true;
  }

  void append(Group group, std::vector<Move> moves) {
    const Move span = span_of(group);
    const std::int64_t bytes = span.dimensions[0].size;
    constexpr double most_repeats = 64;
    for (const Move& move : moves) {
      if (bytes_moved(move) > most_repeats * static_cast<double>(bytes) + 0x1p28) {
        fail_unsupported(
            "a view of a larger storage overlaps itself too often to be cut out of it");
      }
    }
    pad_to(span.to, widest(group));
    const std::int64_t shift = end() - span.to;
    for (MovingView& view : group) view.to += shift;
    for (Move& move : moves) move.to += shift;
    segments.push_back({end(), bytes, std::move(moves)});
  }
};

/// The widest integers in which the move can be made, since libtorch copies one at a time.
at::ScalarType unit_of(const Move& move, std::int64_t to) {
  std::int64_t all = move.from | to | move.dimensions[0].size;
  for (const Dimension& d : std::span(move.dimensions).subspan(1)) all |= d.from | d.to;
  return all % 8 == 0 ? at::kLong : all % 4 == 0 ? at::kInt : all % 2 == 0 ? at::kShort : at::kByte;
}

at::Tensor side_of(const Move& move, const c10::Storage& storage, at::ScalarType unit,
                   std::int64_t offset, std::int64_t Dimension::* stride) {
  const auto width = static_cast<std::int64_t>(c10::elementSize(unit));
  at::DimVector sizes;
  at::DimVector strides;
  for (std::size_t d = move.dimensions.size(); d-- > 0;) {
    sizes.push_back(move.dimensions[d].size / (d == 0 ? width : 1));
    strides.push_back(d == 0 ? 1 : move.dimensions[d].*stride / width);
  }
  return view_of(storage, unit, sizes, strides, offset / width);
}

}  // namespace

bool needs_whole_storage(const at::Tensor& view) {
  const c10::Storage& storage = view.storage();
  return (view.nbytes() == storage.nbytes() && view.is_non_overlapping_and_dense()) ||
         view.is_meta() || view.scalar_type() == at::kQUInt4x2 ||
         view.scalar_type() == at::kQUInt2x4;
}

Compaction::Compaction(c10::Storage source, std::span<const at::Tensor> views)
    : source_(std::move(source)) {
  std::vector<MovingView> moving;
  std::int64_t unit = 1;
  for (const at::Tensor& view : views) {
    unit = std::max(unit, view.element_size());
    if (view.numel() > 0) {
      if (std::cmp_greater(moving.emplace_back(view, placements_.size()).end(), source_.nbytes())) {
        fail("a tensor of shape ", view.sizes(), " reaches past its storage");
      }
    }
    placements_.push_back({0, at::DimVector(view.strides())});
  }
  Planner planner;
  planner.place_all(moving);
  planner.pad_to(0, unit);
  bytes_ = planner.end();
  segments_ = std::move(planner.segments);
  for (const MovingView& view : moving) {
    Placement& placement = placements_[view.index];
    placement.offset = view.to / view.width;
    for (std::size_t d = 0; d < view.dimensions.size(); ++d) {
      placement.strides[d] = view.dimensions[d].to / view.width;
    }
  }
}

void Compaction::fill(const at::Tensor& bytes, std::int64_t start, const Segment& segment) const {
  if (!is_one_stream(segment)) bytes.narrow(0, segment.start - start, segment.bytes).zero_();
  for (const Move& move : segment.moves) {
    const at::ScalarType unit = unit_of(move, move.to - start);
    side_of(move, bytes.storage(), unit, move.to - start, &Dimension::to)
        .copy_(side_of(move, source_, unit, move.from, &Dimension::from));
  }
}

void Compaction::for_each_piece(c10::function_ref<void(const at::Tensor&)> take) const {
  for (const Segment& segment : segments_) {
    if (is_one_stream(segment)) {
      const Move& move = segment.moves[0];
      take(side_of(move, source_, unit_of(move, 0), move.from, &Dimension::from));
    } else {
      const at::Tensor bytes =
          at::empty({segment.bytes}, at::device(source_.device()).dtype(at::kByte));
      fill(bytes, segment.start, segment);
      take(bytes);
    }
  }
}

at::Tensor Compaction::clone() const {
  const at::Tensor bytes = source_.device_type() == at::kCPU
                               ? flat_view_of(allocate_storage(bytes_), at::kByte)
                               : at::empty({static_cast<std::int64_t>(bytes_)},
                                           at::device(source_.device()).dtype(at::kByte));
  copy_to(bytes);
  return bytes;
}

void Compaction::copy_to(const at::Tensor& bytes) const {
  for (const Segment& segment : segments_) fill(bytes, 0, segment);
}

}  // namespace hodcart::detail
