#include "resize.hpp"

#include <algorithm>
#include <boost/align/aligned_allocator.hpp>
#include <cmath>
#include <cstring>

namespace hodcart::detail {
namespace {

// One pixel: R, G, B, and a lane that is ignored.
using Pixel = float __attribute__((vector_size(4 * sizeof(float))));

constexpr int lanes = 8;
using Floats = float __attribute__((vector_size(lanes * sizeof(float))));
using Integers = std::int32_t __attribute__((vector_size(lanes * sizeof(float))));
static_assert(lanes <= Pixels::spare_bytes);
// Adding to -0 folds away. Taking the first term by a condition instead makes GCC 12 drop terms.
constexpr Floats no_sum{-0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F};
// A vector that straddles two cache lines costs two accesses.
using AlignedFloats =
    std::vector<float, boost::alignment::aligned_allocator<float, sizeof(Floats)>>;

// The usual numbers of taps become constants, so that their loops unroll.
template <int Taps = 2, class Use>
[[gnu::always_inline]] inline void with_constant(int taps, Use use) {
  if constexpr (Taps > 5) {
    use(taps);
  } else if (taps == Taps) {
    use(std::integral_constant<int, Taps>());
  } else {
    with_constant<Taps + 1>(taps, use);
  }
}

// Down comes first because it runs along whole rows, and leaves fewer for the slower pass across.
// It rounds `length` up to whole vectors, for which both buffers have room.
HODCART_FOR_EACH_CPU
void filter_down(const std::uint8_t* top, std::size_t stride, const float* weights, int taps,
                 int length, float* __restrict sums) {
  for (; taps > 1 && weights[0] == 0; --taps, ++weights) top += stride;
  while (taps > 1 && weights[taps - 1] == 0) --taps;
  with_constant(taps, [&](auto count) __attribute__((always_inline)) {
    for (int i = 0; i < length; i += lanes) {
      Floats sum = no_sum;
      for (int k = 0; k < count; ++k) {
        const std::uint8_t* bytes = top + k * stride + i;
        Integers wide;
        for (int lane = 0; lane < lanes; ++lane) wide[lane] = bytes[lane];
        sum += weights[k] * __builtin_convertvector(wide, Floats);
      }
      std::memcpy(sums + i, &sum, sizeof(sum));
    }
  });
}

/// The filter across, for groups of 8 pixels. Pixels i and i + 4 of a group share a vector, because
/// shuffles are cheap only within each of its halves.
struct PairedFilter {
  static constexpr int pairs = lanes / 2;

  explicit PairedFilter(const Filter& filter)
      : taps(filter.taps), groups((std::ssize(filter.firsts) + lanes - 1) / lanes) {
    offsets.reserve(groups * lanes);
    weights.resize(groups * pairs * taps * lanes);
    for (std::size_t x = 0; x < groups * lanes; ++x) {
      const std::size_t real = std::min(x, filter.firsts.size() - 1);
      const std::size_t pair = x / lanes * pairs + x % pairs;
      offsets.push_back(3 * (filter.firsts[real] - filter.source.first));
      for (int k = 0; k < taps; ++k) {
        std::fill_n(&weights[(pair * taps + k) * lanes + x % lanes / pairs * pairs], pairs,
                    filter.weights[real * taps + k]);
      }
    }
  }

  int taps;
  std::size_t groups;
  std::vector<int> offsets;  // Of each pixel's first tap, in floats.
  AlignedFloats weights;     // A vector for each tap of each pair.
};

struct Normalizer {
  std::array<float, 3> scale;
  std::array<float, 3> offset;
};

// Writes whole groups to three planes. `in` has a spare float, for the last pixel's ignored lane.
HODCART_FOR_EACH_CPU
void filter_across(const PairedFilter& filter, const float* in, Normalizer normalizer,
                   float* planes, std::size_t plane_step) {
  const float* weights = filter.weights.data();
  const int* offsets = filter.offsets.data();
  const float* end = planes + filter.groups * lanes;
  with_constant(filter.taps, [&](auto count) __attribute__((always_inline)) {
    for (; planes != end; planes += lanes, offsets += lanes) {
      Floats sums[PairedFilter::pairs]{no_sum, no_sum, no_sum, no_sum};
      for (int pair = 0; pair < PairedFilter::pairs; ++pair) {
        for (int k = 0; k < count; ++k, weights += lanes) {
          Pixel low;
          Pixel high;
          Floats weight;
          std::memcpy(&low, in + offsets[pair] + 3 * k, sizeof(low));
          std::memcpy(&high, in + offsets[pair + PairedFilter::pairs] + 3 * k, sizeof(high));
          std::memcpy(&weight, weights, sizeof(weight));
          sums[pair] += weight * __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
        }
      }
      const Floats rg01 = __builtin_shufflevector(sums[0], sums[1], 0, 8, 1, 9, 4, 12, 5, 13);
      const Floats rg23 = __builtin_shufflevector(sums[2], sums[3], 0, 8, 1, 9, 4, 12, 5, 13);
      const Floats b01 = __builtin_shufflevector(sums[0], sums[1], 2, 10, 3, 11, 6, 14, 7, 15);
      const Floats b23 = __builtin_shufflevector(sums[2], sums[3], 2, 10, 3, 11, 6, 14, 7, 15);
      const Floats channels[]{__builtin_shufflevector(rg01, rg23, 0, 1, 8, 9, 4, 5, 12, 13),
                              __builtin_shufflevector(rg01, rg23, 2, 3, 10, 11, 6, 7, 14, 15),
                              __builtin_shufflevector(b01, b23, 0, 1, 8, 9, 4, 5, 12, 13)};
      for (int c = 0; c < 3; ++c) {
        const Floats result = channels[c] * normalizer.scale[c] + normalizer.offset[c];
        std::memcpy(planes + c * plane_step, &result, sizeof(result));
      }
    }
  });
}

// Calls `write(x)` for each x below `size`, and for some twice. The last run overlaps the one
// before, since a scalar remainder would be most of the time of a narrow image.
template <class Write>
[[gnu::always_inline]] inline void in_whole_vectors(int size, Write write) {
  constexpr int run = 16;
  if (size < run) {
    for (int x = 0; x < size; ++x) write(x);
    return;
  }
  for (int next = 0; next < size; next += run) {
    const int first = std::min(next, size - run);
#pragma GCC unroll 1
    for (int x = 0; x < run; ++x) write(first + x);
  }
}

// A row of each of a surface's channels, from rows that lie `plane_step` apart.
template <class T, class In, class Convert>
[[gnu::always_inline]] inline void store_as(const In* __restrict planes, std::size_t plane_step,
                                            int size, const Surface& surface, Convert convert) {
  T* __restrict out = static_cast<T*>(surface.first);
  // Constant steps let the two common layouts be vectorised.
  const auto one_by_one = [&](std::size_t x_step) __attribute__((always_inline)) {
    for (int c = 0, channels = surface.channels; c < channels; ++c) {
      T* __restrict row = out + c * surface.channel_step;
      in_whole_vectors(size, [&](int x) __attribute__((always_inline)) {
        row[x * x_step] = static_cast<T>(convert(planes[c * plane_step + x], c));
      });
    }
  };
  if (surface.x_step == 1) return one_by_one(1);
  if (surface.x_step != 3 || surface.channels != 3 || surface.channel_step != 1)
    return one_by_one(surface.x_step);
  for (int x = 0; x < size; ++x) {
    for (int c = 0; c < 3; ++c)
      out[3 * x + c] = static_cast<T>(convert(planes[c * plane_step + x], c));
  }
}

HODCART_FOR_EACH_CPU
void store_row(const float* planes, std::size_t plane_step, int size, const Surface& surface) {
  const auto same = [](float value, int /*channel*/) { return value; };
  const auto whole = [](float value, int /*channel*/) { return static_cast<int>(value); };
  surface.is_bytes ? store_as<std::uint8_t>(planes, plane_step, size, surface, whole)
                   : store_as<float>(planes, plane_step, size, surface, same);
}

HODCART_FOR_EACH_CPU
void store_levels(const std::uint8_t* planes, std::size_t plane_step, int size,
                  const Surface& surface) {
  const auto same = [](std::uint8_t level, int /*channel*/) { return level; };
  const auto normalised = [scale = surface.scale, offset = surface.offset](std::uint8_t level,
                                                                           int c) {
    return static_cast<float>(level) * scale[c] + offset[c];
  };
  surface.is_bytes ? store_as<std::uint8_t>(planes, plane_step, size, surface, same)
                   : store_as<float>(planes, plane_step, size, surface, normalised);
}

HODCART_FOR_EACH_CPU
void separate_channels(const std::uint8_t* __restrict pixels, int count, bool is_reversed,
                       std::uint8_t* __restrict planes, std::size_t plane_step) {
  const auto separate = [&](auto place) __attribute__((always_inline)) {
    in_whole_vectors(count, [&](int x) __attribute__((always_inline)) {
      for (int c = 0; c < 3; ++c) planes[c * plane_step + place(x)] = pixels[3 * x + c];
    });
  };
  is_reversed ? separate([&](int x) { return count - 1 - x; }) : separate([](int x) { return x; });
}

// Into the first plane, by Pillow's weights.
HODCART_FOR_EACH_CPU
void mix_to_grey(float* __restrict planes, std::size_t plane_step, float scale, float offset) {
  const float* __restrict others = planes + plane_step;
  for (std::size_t x = 0; x < plane_step; ++x) {
    planes[x] =
        (0.299F * planes[x] + 0.587F * others[x] + 0.114F * others[plane_step + x]) * scale +
        offset;
  }
}

}  // namespace

Filter::Filter(const AxisPlan& axis, int shrink) : firsts(axis.size) {
  const int size = axis.size;
  const Range bounds{axis.source.first / shrink, shrunk(axis.source.end, shrink)};
  const double step = 1.0 * axis.source.size() / shrink / static_cast<double>(axis.resized);
  const double radius = std::max(step, 1.0);
  const auto center = [&](int i) {
    const std::int64_t kept = axis.first_kept + (axis.is_reversed ? size - 1 - i : i);
    return 1.0 * axis.source.first / shrink + (static_cast<double>(kept) + 0.5) * step;
  };
  const auto reach = [&](int i) {
    // NOLINTBEGIN(bugprone-incorrect-roundings): it has to be Pillow's rounding.
    return Range{std::max(static_cast<int>(center(i) - radius + 0.5), bounds.first),
                 std::min(static_cast<int>(center(i) + radius + 0.5), bounds.end)};
    // NOLINTEND(bugprone-incorrect-roundings)
  };

  source = {std::min(reach(0).first, reach(size - 1).first),
            std::max(reach(0).end, reach(size - 1).end)};
  for (int i = 0; i < size; ++i) taps = std::max(taps, reach(i).size());
  weights.resize(std::size_t{1} * size * taps);
  for (int i = 0; i < size; ++i) {
    const Range reached = reach(i);
    const auto weight = [&, middle = center(i)](int pixel) {
      return std::max(radius - std::abs(pixel + 0.5 - middle), 0.0);
    };
    double total = 0;
    for (int pixel = reached.first; pixel < reached.end; ++pixel) total += weight(pixel);
    firsts[i] = std::min(reached.first, source.end - taps);
    for (int pixel = reached.first; pixel < reached.end; ++pixel) {
      weights[std::size_t{1} * i * taps + pixel - firsts[i]] =
          static_cast<float>(weight(pixel) / total);
    }
  }
}

void resize(const Pixels& pixels, const Filter& x, const Filter& y, const Surface& surface) {
  const auto width = static_cast<int>(x.firsts.size());
  const bool is_grey = surface.channels == 1;
  const Normalizer normalizer =
      is_grey ? Normalizer{{1, 1, 1}, {0, 0, 0}} : Normalizer{surface.scale, surface.offset};
  const PairedFilter paired(x);
  const int length = 3 * x.source.size();
  const std::size_t plane_step = paired.groups * lanes;
  const bool is_direct = !surface.is_bytes && !is_grey && surface.x_step == 1 && width % lanes == 0;
  AlignedFloats wide((length / lanes + 1) * lanes);
  std::vector<float> planes(is_direct ? 0 : 3 * plane_step);
  for (int row = 0; row < std::ssize(y.firsts); ++row) {
    filter_down(pixels.at(x.source.first, y.firsts[row]), pixels.stride,
                &y.weights[std::size_t{1} * row * y.taps], y.taps, length, wide.data());
    const Surface line = surface.from(0, row);
    if (is_direct) {
      filter_across(paired, wide.data(), normalizer, static_cast<float*>(line.first),
                    line.channel_step);
      continue;
    }
    filter_across(paired, wide.data(), normalizer, planes.data(), plane_step);
    if (is_grey) mix_to_grey(planes.data(), plane_step, surface.scale[0], surface.offset[0]);
    store_row(planes.data(), plane_step, width, line);
  }
}

void copy_pixels(const Pixels& pixels, const AxisPlan& x, const AxisPlan& y,
                 const Surface& surface) {
  const Range rows = kept_range(y);
  const int first_column = kept_range(x).first;
  const bool is_direct = surface.is_bytes && surface.x_step == 1;
  std::vector<std::uint8_t> planes(is_direct ? 0 : std::size_t{3} * x.size);
  for (int row = 0; row < y.size; ++row) {
    const std::uint8_t* from =
        pixels.at(first_column, y.is_reversed ? rows.end - 1 - row : rows.first + row);
    const Surface line = surface.from(0, row);
    if (is_direct) {
      separate_channels(from, x.size, x.is_reversed, static_cast<std::uint8_t*>(line.first),
                        line.channel_step);
      continue;
    }
    separate_channels(from, x.size, x.is_reversed, planes.data(), x.size);
    store_levels(planes.data(), x.size, x.size, line);
  }
}

void store(const Planes& planes, const Surface& surface) {
  // Short rows that follow each other are stored as one.
  constexpr int most_pixels = 4096;
  const bool rows_adjoin = surface.y_step == surface.x_step * planes.width;
  const int together = rows_adjoin ? std::max(most_pixels / planes.width, 1) : 1;
  for (int row = 0; row < planes.height; row += together) {
    store_levels(planes.first + std::size_t{1} * row * planes.width, planes.area(),
                 std::min(together, planes.height - row) * planes.width, surface.from(0, row));
  }
}

void fill_rectangle(const Surface& surface, Range columns, Range rows,
                    const std::array<float, 3>& values) {
  if (columns.size() <= 0 || rows.size() <= 0) return;
  std::vector<float> line;
  for (const float value : values) line.insert(line.end(), columns.size(), value);
  for (int row = rows.first; row < rows.end; ++row) {
    store_row(line.data(), columns.size(), columns.size(), surface.from(columns.first, row));
  }
}

}  // namespace hodcart::detail
