#include "levels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hodcart::detail {
namespace {

[[gnu::always_inline]] inline std::uint8_t level_of(float value) {
  return static_cast<std::uint8_t>(std::min(std::max(static_cast<int>(value), 0), 255));
}

[[gnu::always_inline]] inline int grey_of(float red, float green, float blue) {
  return static_cast<int>(0.2989F * red + 0.587F * green + 0.114F * blue);
}

HODCART_FOR_EACH_CPU
void scale_levels(std::uint8_t* levels, std::size_t count, float before, float factor,
                  float after) {
  for (std::size_t i = 0; i < count; ++i)
    levels[i] = level_of((static_cast<float>(levels[i]) + before) * factor + after);
}

HODCART_FOR_EACH_CPU
std::uint64_t sum_of_greys(const std::uint8_t* red, const std::uint8_t* green,
                           const std::uint8_t* blue, int count) {
  std::uint32_t sum = 0;
  for (int i = 0; i < count; ++i) sum += grey_of(red[i], green[i], blue[i]);
  return sum;
}

HODCART_FOR_EACH_CPU
void blend_with_grey(std::uint8_t* __restrict red, std::uint8_t* __restrict green,
                     std::uint8_t* __restrict blue, std::size_t count, float factor) {
  for (std::size_t i = 0; i < count; ++i) {
    const float grey = static_cast<float>(grey_of(red[i], green[i], blue[i])) * (1 - factor);
    red[i] = level_of(static_cast<float>(red[i]) * factor + grey);
    green[i] = level_of(static_cast<float>(green[i]) * factor + grey);
    blue[i] = level_of(static_cast<float>(blue[i]) * factor + grey);
  }
}

// A change of hue keeps each pixel's highest and lowest level. Hues are in sixths of a turn.
HODCART_FOR_EACH_CPU
void turn_hues(std::uint8_t* __restrict red, std::uint8_t* __restrict green,
               std::uint8_t* __restrict blue, std::size_t count, float sixths) {
  for (std::size_t i = 0; i < count; ++i) {
    const int r = red[i];
    const int g = green[i];
    const int b = blue[i];
    const int high = std::max(std::max(r, g), b);
    const int range = high - std::min(std::min(r, g), b);
    const int unless_red = g == high ? 2 * range + b - r : 4 * range + r - g;
    const int scaled_hue = r == high ? g - b : unless_red;
    const float hue =
        static_cast<float>(scaled_hue) / static_cast<float>(std::max(range, 1)) + sixths + 12;
    const auto channel = [&](float start) __attribute__((always_inline)) {
      const float around =
          hue + start - 6 * static_cast<float>(static_cast<int>((hue + start) * (1.0F / 6)));
      const int drop =
          static_cast<int>((2 - std::abs(around - 2)) * static_cast<float>(range) + 0.5F);
      return static_cast<std::uint8_t>(high - std::min(std::max(drop, 0), range));
    };
    red[i] = channel(5);
    green[i] = channel(3);
    blue[i] = channel(1);
  }
}

HODCART_FOR_EACH_CPU
void mask_and_invert(std::uint8_t* levels, std::size_t count, std::uint8_t mask,
                     std::uint8_t inverted_above) {
  for (std::size_t i = 0; i < count; ++i)
    levels[i] = (levels[i] > inverted_above ? ~levels[i] : levels[i]) & mask;
}

HODCART_FOR_EACH_CPU
Range range_of(const std::uint8_t* levels, std::size_t count) {
  std::uint8_t low = 255;
  std::uint8_t high = 0;
  for (std::size_t i = 0; i < count; ++i) {
    low = std::min(low, levels[i]);
    high = std::max(high, levels[i]);
  }
  return {low, high};
}

// Neighbours often have the same level, and would wait for each other on one counter.
std::array<std::int64_t, 256> histogram_of(const std::uint8_t* levels, std::size_t count) {
  constexpr std::size_t ways = 4;
  std::array<std::array<std::uint32_t, 256>, ways> counts{};
  std::size_t done = 0;
  for (; done + ways <= count; done += ways) {
    for (std::size_t way = 0; way < ways; ++way) ++counts[way][levels[done + way]];
  }
  for (; done < count; ++done) ++counts[0][levels[done]];
  std::array<std::int64_t, 256> histogram{};
  for (const auto& way : counts)
    std::ranges::transform(histogram, way, histogram.begin(), std::plus());
  return histogram;
}

}  // namespace

void adjust_brightness(const Planes& planes, float factor) {
  scale_levels(planes.first, planes.size(), 0, factor, 0);
}

void adjust_contrast(const Planes& planes, float factor) {
  constexpr std::size_t most_summed = 1 << 24;
  std::uint64_t sum = 0;
  for (std::size_t done = 0; done < planes.area() && planes.channels == 3; done += most_summed) {
    sum += sum_of_greys(planes.plane(0) + done, planes.plane(1) + done, planes.plane(2) + done,
                        static_cast<int>(std::min(most_summed, planes.area() - done)));
  }
  if (planes.channels == 1) sum = std::accumulate(planes.first, planes.first + planes.area(), sum);
  const auto mean =
      static_cast<float>(static_cast<double>(sum) / static_cast<double>(planes.area()));
  scale_levels(planes.first, planes.size(), 0, factor, mean * (1 - factor));
}

void adjust_saturation(const Planes& planes, float factor) {
  if (planes.channels == 3)
    blend_with_grey(planes.plane(0), planes.plane(1), planes.plane(2), planes.area(), factor);
}

void adjust_hue(const Planes& planes, float shift) {
  if (planes.channels == 3)
    turn_hues(planes.plane(0), planes.plane(1), planes.plane(2), planes.area(), 6 * shift);
}

void turn_grey(const Planes& planes) { adjust_saturation(planes, 0); }

void posterize(const Planes& planes, int bits) {
  mask_and_invert(planes.first, planes.size(), 0xff00 >> bits & 0xff, 255);
}

void solarize(const Planes& planes, float threshold) {
  if (threshold <= 0) return scale_levels(planes.first, planes.size(), 0, -1, 255);
  mask_and_invert(planes.first, planes.size(), 0xff,
                  static_cast<std::uint8_t>(std::ceil(threshold) - 1));
}

void autocontrast(const Planes& planes) {
  for (int c = 0; c < planes.channels; ++c) {
    const Range range = range_of(planes.plane(c), planes.area());
    if (range.size() == 0) continue;
    scale_levels(planes.plane(c), planes.area(), static_cast<float>(-range.first),
                 255 / static_cast<float>(range.size()), 0.001F);
  }
}

void equalize(const Planes& planes) {
  const std::size_t area = planes.area();
  for (int c = 0; c < planes.channels; ++c) {
    std::uint8_t* levels = planes.plane(c);
    const std::array<std::int64_t, 256> histogram = histogram_of(levels, area);
    const std::int64_t brightest = *std::find_if(histogram.rbegin(), histogram.rend(),
                                                 [](std::int64_t count) { return count > 0; });
    const std::int64_t step = (static_cast<std::int64_t>(area) - brightest) / 255;
    if (step == 0) continue;
    std::array<std::uint8_t, 256> table{};
    std::int64_t darker = 0;
    for (std::size_t level = 0; level < table.size(); darker += histogram[level++]) {
      table[level] =
          static_cast<std::uint8_t>(std::min<std::int64_t>((darker + step / 2) / step, 255));
    }
    for (std::size_t i = 0; i < area; ++i) levels[i] = table[levels[i]];
  }
}

}  // namespace hodcart::detail
