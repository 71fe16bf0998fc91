// What needs no libtorch: the ring and the signal lose nothing, and the kernels give the same bytes
// on every processor.

#include <boost/crc.hpp>
#include <functional>
#include <hodcart/detail/ring.hpp>
#include <hodcart/detail/signal.hpp>
#include <iostream>
#include <random>
#include <thread>

#include "levels.hpp"
#include "neighbours.hpp"
#include "resize.hpp"

using namespace hodcart::detail;

namespace {

int failures = 0;

void expect(const char* what, std::uint64_t found, std::uint64_t expected) {
  if (found == expected) return;
  std::cerr << what << " gave " << found << ", not " << expected << '\n';
  ++failures;
}

// A lost wake-up hangs it.
void check_queue() {
  constexpr std::uint64_t each = 50'000;
  Ring<std::uint64_t> ring(3);
  Signal room;
  Signal news;
  std::atomic<std::uint64_t> sum = 0;
  const auto produce = [&] {
    for (std::uint64_t i = 1; i <= each; ++i) {
      while (!ring.push([i](void* place) { new (place) std::uint64_t(i); }))
        room.sleep([&] { return !ring.is_full(); });
      news.notify_one();
    }
  };
  const auto consume = [&] {
    for (std::uint64_t i = 1; i <= each; ++i) {
      while (!ring.pop([&](std::uint64_t number) { sum += number; }))
        news.sleep([&] { return !ring.is_empty(); });
      room.notify_one();
    }
  };
  {
    const std::array threads{std::jthread(produce), std::jthread(produce), std::jthread(consume),
                             std::jthread(consume)};
  }
  expect("the ring", sum, each * (each + 1));
}

constexpr int height = 37;
constexpr int width = 53;

void fill_with_noise(std::span<std::uint8_t> bytes) {
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the bytes are pinned.
  for (std::uint8_t& byte : bytes) byte = 20 + random() % 200;
}

template <class T>
std::uint64_t checksum(const std::vector<T>& elements) {
  boost::crc_32_type crc;
  crc.process_bytes(elements.data(), elements.size() * sizeof(T));
  return crc.checksum();
}

std::uint64_t after(const std::function<void(const Planes& in, const Planes& out)>& kernel) {
  std::vector<std::uint8_t> in(3 * height * width);
  fill_with_noise(in);
  std::vector<std::uint8_t> out = in;
  kernel({in.data(), 3, height, width}, {out.data(), 3, height, width});
  return checksum(out);
}

template <class T>
std::vector<T> square_of(const Pixels& pixels, int side) {
  const std::size_t area = std::size_t{1} * side * side;
  std::vector<T> out(3 * area);
  resize(pixels, Filter({{0, width}, side, 0, side}, 1), Filter({{0, height}, side, 0, side}, 1),
         {.first = out.data(),
          .is_bytes = sizeof(T) == 1,
          .y_step = area / side,
          .channel_step = area});
  return out;
}

std::uint64_t resized(int side) {
  const Pixels pixels({0, width}, {0, height});
  fill_with_noise({pixels.bytes.get(), pixels.stride * height + Pixels::spare_bytes});
  return checksum(square_of<float>(pixels, side));
}

// Each number of taps has code of its own.
void check_every_scale() {
  const Pixels pixels({0, width}, {0, height});
  std::fill_n(pixels.bytes.get(), pixels.stride * height + Pixels::spare_bytes, 100);
  for (int side = 1; side <= 2 * width; ++side) {
    const std::vector<std::uint8_t> out = square_of<std::uint8_t>(pixels, side);
    expect("a flat picture's unchanged levels", std::ranges::count(out, 100), out.size());
  }
}

void check_kernels() {
  const Affine turn{0.75, -0.5, 9, 0.5, 0.75, -7};
  expect("shrinking", resized(17), 2177108089);
  expect("enlarging", resized(70), 207823232);
  expect("brightness", after([](auto, auto out) { adjust_brightness(out, 1.3F); }), 1707323320);
  expect("contrast", after([](auto, auto out) { adjust_contrast(out, 0.7F); }), 572362037);
  expect("saturation", after([](auto, auto out) { adjust_saturation(out, 1.4F); }), 2117615038);
  expect("hue", after([](auto, auto out) { adjust_hue(out, -0.2F); }), 2874969789);
  expect("grey", after([](auto, auto out) { turn_grey(out); }), 55521889);
  expect("posterize", after([](auto, auto out) { posterize(out, 3); }), 3085045332);
  expect("solarize", after([](auto, auto out) { solarize(out, 100); }), 781332116);
  expect("autocontrast", after([](auto, auto out) { autocontrast(out); }), 380940816);
  expect("equalize", after([](auto, auto out) { equalize(out); }), 2893958275);
  expect("sharpen", after([](auto in, auto out) { sharpen(in, out, 1.8F); }), 1995655083);
  expect("blur", after([](auto in, auto out) { blur(in, out, 7, 1.5); }), 3297502534);
  expect("nearest", after([&](auto in, auto out) { warp(in, out, turn, false, {1, 2, 3}); }),
         2036033681);
  expect("bilinear", after([&](auto in, auto out) { warp(in, out, turn, true, {1, 2, 3}); }),
         3865380440);
}

}  // namespace

int main() {
  check_queue();
  check_every_scale();
  check_kernels();
  if (failures == 0) std::cout << "the queue and the kernels are right\n";
  return failures;
}
