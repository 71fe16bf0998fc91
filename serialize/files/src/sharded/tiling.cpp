// Give a box's corners alternating signs. The number of boxes that hold a point is then the sum of
// the corners that are nowhere above it. So boxes tile another exactly if their corners cancel its
// own, which takes time in proportion to their number, where comparing all pairs would not.

#include "sharded/tiling.hpp"

#include <hodcart/detail/text.hpp>
#include <map>

namespace hodcart::detail {
namespace {

using Corners = std::map<std::vector<std::int64_t>, std::int64_t>;

void add_corners(Corners& corners, const TensorChunk& box, std::span<const std::size_t> dims,
                 int sign) {
  for (unsigned far_sides = 0; far_sides < 1U << dims.size(); ++far_sides) {
    std::vector<std::int64_t> corner;
    for (std::size_t i = 0; i < dims.size(); ++i) {
      const bool is_far = (far_sides >> i & 1) != 0;
      corner.push_back(box.offsets[dims[i]] + (is_far ? box.sizes[dims[i]] : 0));
    }
    corners[corner] += std::popcount(far_sides) % 2 == 0 ? sign : -sign;
  }
}

bool lies_within(const TensorChunk& chunk, at::IntArrayRef sizes) {
  if (chunk.offsets.size() != sizes.size() || chunk.sizes.size() != sizes.size()) return false;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (chunk.offsets[dim] < 0 || chunk.offsets[dim] > sizes[dim] - chunk.sizes[dim]) return false;
  }
  return true;
}

}  // namespace

void check_tiling(at::IntArrayRef sizes, std::span<const TensorChunk> chunks) {
  for (const TensorChunk& chunk : chunks) {
    if (lies_within(chunk, sizes)) continue;
    fail_damaged("its chunks do not tile it: one of shape ", at::IntArrayRef(chunk.sizes), " at ",
                 at::IntArrayRef(chunk.offsets), " is outside its shape, ", sizes);
  }
  if (std::ranges::find(sizes, 0) != sizes.end()) return;

  std::vector<std::size_t> cut_dims;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    const auto is_cut = [&](const TensorChunk& chunk) { return chunk.sizes[dim] != sizes[dim]; };
    if (std::ranges::any_of(chunks, is_cut)) cut_dims.push_back(dim);
  }
  constexpr std::size_t most_cut_dims = 6;
  if (cut_dims.size() > most_cut_dims)
    fail_unsupported("it is cut along over ", most_cut_dims, " dimensions");

  Corners corners;
  add_corners(corners, {std::vector<std::int64_t>(sizes.size()), sizes.vec()}, cut_dims, -1);
  for (const TensorChunk& chunk : chunks) add_corners(corners, chunk, cut_dims, 1);
  for (const auto& [corner, excess] : corners) {
    if (excess == 0) continue;
    std::vector<std::int64_t> element(sizes.size());
    for (std::size_t i = 0; i < cut_dims.size(); ++i) element[cut_dims[i]] = corner[i];
    fail_damaged("its chunks do not tile it: the element at ", at::IntArrayRef(element), " is in ",
                 excess < 0 ? "none" : "more than one");
  }
}

}  // namespace hodcart::detail
