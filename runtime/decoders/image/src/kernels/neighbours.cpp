#include "neighbours.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

namespace hodcart::detail {
namespace {

// Towards or away from a mean in which the pixel counts 5 times, and each neighbour once.
HODCART_FOR_EACH_CPU
void sharpen_row(const std::uint8_t* __restrict in, std::uint8_t* __restrict out,
                 std::ptrdiff_t width, float factor) {
  const std::uint8_t* above = in - width;
  const std::uint8_t* below = in + width;
  for (std::ptrdiff_t x = 1; x + 1 < width; ++x) {
    const auto sum =
        static_cast<std::uint16_t>(above[x - 1] + above[x] + above[x + 1] + in[x - 1] + 5 * in[x] +
                                   in[x + 1] + below[x - 1] + below[x] + below[x + 1] + 6);
    const int mean = static_cast<std::uint16_t>(sum / 13);
    const float value = static_cast<float>(in[x]) + static_cast<float>(mean - in[x]) * (1 - factor);
    out[x] = static_cast<std::uint8_t>(std::min(std::max(static_cast<int>(value), 0), 255));
  }
}

HODCART_FOR_EACH_CPU
void add_levels(float* __restrict sums, const std::uint8_t* a, const std::uint8_t* b, float weight,
                int count) {
  for (int i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(a[i] + b[i]);
}

HODCART_FOR_EACH_CPU
void add_sums(float* __restrict sums, const float* a, const float* b, float weight, int count) {
  for (int i = 0; i < count; ++i) sums[i] += weight * (a[i] + b[i]);
}

HODCART_FOR_EACH_CPU
void cut_to_levels(const float* __restrict sums, std::uint8_t* __restrict levels, int count) {
  for (int i = 0; i < count; ++i) levels[i] = static_cast<std::uint8_t>(static_cast<int>(sums[i]));
}

/// From the middle, whose weight is halved, outwards. The tail that cannot reach a level is cut.
std::vector<float> half_kernel(int size, double sigma) {
  constexpr double negligible = 1e-4;
  std::vector<double> weights{0.5};
  for (int i = 1; i <= size / 2; ++i) {
    const double weight = std::exp(-i * i / (2 * sigma * sigma));
    if (weight < negligible) break;
    weights.push_back(weight);
  }
  const double total = 2 * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<float> kernel(weights.size());
  std::ranges::transform(weights, kernel.begin(),
                         [&](double weight) { return static_cast<float>(weight / total); });
  return kernel;
}

int mirrored(int place, int length) {
  return place < 0 ? -place : std::min(place, 2 * length - 2 - place);
}

/// Where a row's pixels come from, one after another. Floats would drift in a long row.
struct Track {
  Track(const Affine& back, int row) : x_step(back.xx), y_step(back.yx) {
    const auto [first_x, first_y] = back(0.5, row + 0.5);
    x = first_x;
    y = first_y;
  }
  double x, y, x_step, y_step;
};

HODCART_FOR_EACH_CPU
void find_nearest(Track track, int height, int width, std::int32_t* places) {
  for (int i = 0; i < width; ++i) {
    const int x = static_cast<int>(track.x + i * track.x_step + 1) - 1;
    const int y = static_cast<int>(track.y + i * track.y_step + 1) - 1;
    const unsigned outside = unsigned{static_cast<unsigned>(x) >= static_cast<unsigned>(width)} |
                             unsigned{static_cast<unsigned>(y) >= static_cast<unsigned>(height)};
    places[i] = static_cast<std::int32_t>((static_cast<unsigned>(y) * width + x) | -outside);
  }
}

void warp_nearest(const Planes& in, const Planes& out, const Affine& back,
                  const std::array<int, 3>& fill) {
  const int width = in.width;
  std::vector<std::int32_t> places(width);
  for (int row = 0; row < in.height; ++row) {
    nearest_in_row(back, row, in.height, places);
    // A line crosses a rectangle once.
    const auto is_inside = [](std::int32_t place) { return place >= 0; };
    const std::int32_t* first = std::to_address(std::ranges::find_if(places, is_inside));
    const std::int32_t* end =
        std::find_if_not(first, std::as_const(places).data() + width, is_inside);
    for (int c = 0; c < in.channels; ++c) {
      const std::uint8_t* plane = in.plane(c);
      std::uint8_t* line = out.plane(c) + std::size_t{1} * row * width;
      if (end - first < width) std::memset(line, fill[c], width);
      std::transform(first, end, line + (first - places.data()),
                     [plane](std::int32_t place) { return plane[place]; });
    }
  }
}

void warp_bilinear(const Planes& in, const Planes& out, const Affine& back,
                   const std::array<int, 3>& fill) {
  constexpr int one = 1 << 11;
  const int width = in.width;
  const int height = in.height;
  const std::size_t area = in.area();
  for (int row = 0; row < height; ++row) {
    const Track track(back, row);
    std::uint8_t* line = out.first + std::size_t{1} * row * width;
    for (int i = 0; i < width; ++i) {
      const auto fine_x = static_cast<std::int64_t>((track.x + i * track.x_step + 1.5) * one + 0.5);
      const auto fine_y = static_cast<std::int64_t>((track.y + i * track.y_step + 1.5) * one + 0.5);
      const std::int64_t x = (fine_x >> 11) - 2;
      const std::int64_t y = (fine_y >> 11) - 2;
      const int right = static_cast<int>(fine_x & (one - 1));
      const int down = static_cast<int>(fine_y & (one - 1));
      const auto blend = [&](auto level_at) __attribute__((always_inline)) {
        for (int c = 0; c < in.channels; ++c) {
          const int top = level_at(c, 0, 0) * (one - right) + level_at(c, 1, 0) * right;
          const int bottom = level_at(c, 0, 1) * (one - right) + level_at(c, 1, 1) * right;
          line[c * area + i] = static_cast<std::uint8_t>(
              (top * (one - down) + bottom * down + one * one / 2) / (one * one));
        }
      };
      const auto inside = [&](int c, int dx, int dy) -> int {
        return in.first[c * area + (y + dy) * width + x + dx];
      };
      if (x >= 0 && y >= 0 && x + 1 < width && y + 1 < height) {
        blend(inside);
      } else {
        blend([&](int c, int dx, int dy) {
          return x + dx < 0 || x + dx >= width || y + dy < 0 || y + dy >= height
                     ? fill[c]
                     : inside(c, dx, dy);
        });
      }
    }
  }
}

}  // namespace

Affine Affine::inverse() const {
  const double determinant = xx * yy - xy * yx;
  Affine back{yy / determinant, -xy / determinant, 0, -yx / determinant, xx / determinant, 0};
  const auto [x, y] = back(x0, y0);
  back.x0 = -x;
  back.y0 = -y;
  return back;
}

void sharpen(const Planes& in, const Planes& out, float factor) {
  std::memcpy(out.first, in.first, in.size());
  for (int c = 0; c < in.channels; ++c) {
    for (std::ptrdiff_t row = 1; row + 1 < in.height; ++row) {
      sharpen_row(in.plane(c) + row * in.width, out.plane(c) + row * in.width, in.width, factor);
    }
  }
}

void blur(const Planes& in, const Planes& out, int kernel_size, double sigma) {
  const std::vector<float> kernel = half_kernel(kernel_size, sigma);
  const int reach = static_cast<int>(kernel.size()) - 1;
  const int width = in.width;
  std::vector<float> padded(width + 2 * reach);
  std::vector<float> sums(width);
  float* down = padded.data() + reach;
  for (int c = 0; c < in.channels; ++c) {
    const auto line = [&](int row) {
      return in.plane(c) + std::size_t{1} * mirrored(row, in.height) * width;
    };
    for (int row = 0; row < in.height; ++row) {
      std::ranges::fill(padded, 0.0F);
      for (int k = 0; k <= reach; ++k)
        add_levels(down, line(row - k), line(row + k), kernel[k], width);
      for (int k = 1; k <= reach; ++k) {
        down[-k] = down[k];
        down[width - 1 + k] = down[width - 1 - k];
      }
      std::ranges::fill(sums, 0.5F);
      for (int k = 0; k <= reach; ++k) add_sums(sums.data(), down - k, down + k, kernel[k], width);
      cut_to_levels(sums.data(), out.plane(c) + std::size_t{1} * row * width, width);
    }
  }
}

void nearest_in_row(const Affine& back, int row, int height, std::span<std::int32_t> places) {
  find_nearest(Track(back, row), height, static_cast<int>(places.size()), places.data());
}

void warp(const Planes& in, const Planes& out, const Affine& move, bool is_bilinear,
          const std::array<int, 3>& fill) {
  (is_bilinear ? warp_bilinear : warp_nearest)(in, out, move.inverse(), fill);
}

}  // namespace hodcart::detail
