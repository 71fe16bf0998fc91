#include "spectrum.hpp"

#include <algorithm>
#include <array>
#include <boost/align/aligned_allocator.hpp>
#include <cstring>
#include <hodcart/detail/for_each_cpu.hpp>
#include <numbers>

namespace hodcart::detail::audio {
namespace {

constexpr std::size_t lanes = 8;
using Lanes = float __attribute__((vector_size(lanes * sizeof(float))));

struct Point {
  [[gnu::always_inline]] Point operator+(const Point& other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  [[gnu::always_inline]] Point operator-(const Point& other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  [[gnu::always_inline]] Point operator*(std::complex<float> factor) const {
    return {real * factor.real() - imaginary * factor.imag(),
            real * factor.imag() + imaginary * factor.real()};
  }
  [[gnu::always_inline]] [[nodiscard]] Point times_minus_i() const { return {imaginary, -real}; }

  Lanes real;
  Lanes imaginary;
};

/// One pass of Stockham's transform, on `count` transforms of `radix * rest` that are interleaved.
[[gnu::always_inline]] inline void pass(const BandAnalysis& plan, std::size_t radix,
                                        std::size_t rest, std::size_t count, const Point* in,
                                        Point* out) {
  const std::complex<float>* roots = plan.roots.data();
  const std::size_t turn = plan.roots.size() / (radix * rest);
  const std::size_t apart = count * rest;
  for (std::size_t p = 0; p < rest; ++p) {
    for (std::size_t q = 0; q < count; ++q) {
      const Point* x = in + q + count * p;
      Point* y = out + q + count * radix * p;
      if (radix == 4) {
        const Point even = x[0] - x[2 * apart];
        const Point odd = (x[apart] - x[3 * apart]).times_minus_i();
        const Point even_sum = x[0] + x[2 * apart];
        const Point odd_sum = x[apart] + x[3 * apart];
        y[0] = even_sum + odd_sum;
        y[count] = (even + odd) * roots[p * turn];
        y[2 * count] = (even_sum - odd_sum) * roots[2 * p * turn];
        y[3 * count] = (even - odd) * roots[3 * p * turn];
        continue;
      }
      for (std::size_t k = 0; k < radix; ++k) {
        Point sum = x[0];
        for (std::size_t j = 1, power = k; j < radix; ++j) {
          sum = sum + x[j * apart] * roots[power * rest * turn];
          power += k;
          if (power >= radix) power -= radix;
        }
        y[k * count] = sum * roots[k * p * turn];
      }
    }
  }
}

/// Each lane's frame starts at one of `starts`. `points` and `spare` each hold a transform and one.
HODCART_FOR_EACH_CPU
void analyse(const BandAnalysis& plan, const float* const* starts, Point* points, Point* spare,
             float* results) {
  const std::size_t size = plan.size;
  const bool is_packed = size < plan.window.size();
  for (std::size_t i = 0; i < plan.window.size(); ++i) {
    Lanes column;
    for (std::size_t lane = 0; lane < lanes; ++lane) column[lane] = starts[lane][i];
    column *= plan.window[i];
    if (!is_packed) {
      points[i] = {column, Lanes{}};
    } else {
      (i % 2 == 0 ? points[i / 2].real : points[i / 2].imaginary) = column;
    }
  }
  std::size_t count = 1;
  // With a loop over a range, Clang leaves the iterator's constructor out of the object file.
  // NOLINTBEGIN(modernize-loop-convert)
  for (std::size_t step = 0; step < plan.radices.size(); ++step) {
    const std::size_t radix = plan.radices[step];
    pass(plan, radix, size / count / radix, count, points, spare);
    std::swap(points, spare);
    count *= radix;
  }

  points[size] = points[0];
  for (std::size_t k = 0; k <= plan.window.size() / 2; ++k) {
    Point bin = points[k];
    if (is_packed) {
      const Point mirror{points[size - k].real, -points[size - k].imaginary};
      bin = bin + mirror + (bin - mirror).times_minus_i() * plan.roots[k];
      bin = {bin.real * 0.5F, bin.imaginary * 0.5F};
    }
    Lanes& power = spare[k].real;
    power = bin.real * bin.real + bin.imaginary * bin.imaginary;
    for (std::size_t lane = 0; plan.is_magnitude && lane < lanes; ++lane)
      power[lane] = std::sqrt(power[lane]);
  }
  for (std::size_t number = 0; number < plan.bands.size(); ++number) {
    const Band& band = plan.bands[number];
    Lanes sum{};
    for (std::size_t i = 0; i < band.weights.size(); ++i)
      sum += spare[band.first_bin + i].real * band.weights[i];
    std::memcpy(results, &sum, sizeof(sum));
    results += lanes;
  }
  // NOLINTEND(modernize-loop-convert)
}

}  // namespace

BandAnalysis::BandAnalysis(std::vector<float> frame_window, int hop_length, bool takes_magnitude,
                           std::vector<Band> wanted)
    : window(std::move(frame_window)),
      hop(hop_length),
      is_magnitude(takes_magnitude),
      bands(std::move(wanted)),
      size(window.size() % 2 == 0 ? window.size() / 2 : window.size()) {
  std::size_t left = size;
  for (; left % 4 == 0; left /= 4) radices.push_back(4);
  for (std::size_t radix = 2; left > 1; ++radix) {
    for (; left % radix == 0; left /= radix) radices.push_back(radix);
  }
  const double step = -2 * std::numbers::pi / static_cast<double>(window.size());
  for (std::size_t i = 0; i < window.size(); ++i)
    roots.emplace_back(std::polar(1.0, step * static_cast<double>(i)));
}

void BandAnalysis::run(std::span<const float> samples, std::int64_t frames, float* out,
                       std::size_t stride) const {
  // Code for wider vectors takes these to be aligned, though the baseline's would not align them.
  std::vector<Point, boost::alignment::aligned_allocator<Point, 64>> points(2 * (size + 1));
  std::vector<float> results(bands.size() * lanes);
  const auto total = static_cast<std::size_t>(frames);
  for (std::size_t first = 0; first < total; first += lanes) {
    const std::size_t count = std::min(lanes, total - first);
    std::array<const float*, lanes> starts{};
    for (std::size_t lane = 0; lane < lanes; ++lane)
      starts[lane] = &samples[(first + std::min(lane, count - 1)) * hop];
    analyse(*this, starts.data(), points.data(), &points[size + 1], results.data());
    for (std::size_t band = 0; band < bands.size(); ++band)
      std::copy_n(&results[band * lanes], count, out + band * stride + first);
  }
}

}  // namespace hodcart::detail::audio
