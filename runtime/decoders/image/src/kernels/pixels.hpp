#pragma once

// What the kernels work on. Nothing in this folder needs libtorch.

#include <array>
#include <cstdint>
#include <hodcart/detail/for_each_cpu.hpp>
#include <memory>

namespace hodcart::detail {

/// The pixels from `first` up to `end`, along one axis.
struct Range {
  [[nodiscard]] int size() const { return end - first; }
  int first = 0;
  int end = 0;
};

/// A rectangle of an image, as RGB bytes.
struct Pixels {
  /// After the last pixel, so that a whole vector can be read there.
  static constexpr int spare_bytes = 16;

  Pixels() = default;
  /// Leaves room for `bytes_per_pixel`, for a decoder that converts in place.
  Pixels(Range x, Range y, int bytes_per_pixel = 3)
      : columns(x),
        rows(y),
        stride(std::size_t{1} * x.size() * bytes_per_pixel),
        bytes(std::make_shared_for_overwrite<std::uint8_t[]>(stride * y.size() + spare_bytes)) {}

  [[nodiscard]] std::uint8_t* at(int x, int y) const {
    return bytes.get() + (y - rows.first) * stride + 3 * (x - columns.first);
  }

  Range columns;
  Range rows;
  std::size_t stride = 0;
  std::shared_ptr<std::uint8_t[]> bytes;
};

/// A side's length when an image is decoded at 1 / `shrink` of its size.
inline int shrunk(int length, int shrink) { return (length + shrink - 1) / shrink; }

/// An image as a plane of bytes for each channel, one after another.
struct Planes {
  [[nodiscard]] std::size_t area() const { return std::size_t{1} * height * width; }
  [[nodiscard]] std::size_t size() const { return area() * channels; }
  [[nodiscard]] std::uint8_t* plane(int channel) const { return first + channel * area(); }

  std::uint8_t* first = nullptr;
  int channels = 0;
  int height = 0;
  int width = 0;
};

/// Where pixels are written, and how a level becomes an element. The steps count elements.
struct Surface {
  /// The part that starts at that pixel.
  [[nodiscard]] Surface from(int x, int y) const {
    Surface part = *this;
    part.first =
        static_cast<char*>(first) + (x * x_step + y * y_step) * (is_bytes ? 1 : sizeof(float));
    return part;
  }

  void* first = nullptr;
  bool is_bytes = false;  // Or floats.
  int channels = 3;
  std::size_t x_step = 1;
  std::size_t y_step = 0;
  std::size_t channel_step = 0;
  std::array<float, 3> scale{1, 1, 1};
  std::array<float, 3> offset{0.5, 0.5, 0.5};  // Bytes are cut off, so this rounds them.
};

}  // namespace hodcart::detail
