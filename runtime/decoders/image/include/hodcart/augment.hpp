#pragma once

// Random changes to images and to batches of them. torchvision's `transforms.v2` defines each.
// The functions throw Error for a bad argument.

#include <array>
#include <functional>
#include <hodcart/containers.hpp>
#include <hodcart/random.hpp>

namespace hodcart {

namespace detail {
class Canvas;
struct AugmentAccess;
}  // namespace detail

/// One step of `ImageOptions::augment`. It runs on many threads at once.
class Augment {
 public:
  /// A step of your own. `change` gets a uint8 tensor of [channels, height, width] to change in
  /// place. Masks and boxes do not follow it.
  template <std::invocable<at::Tensor&, Random&> Change>
    requires std::is_void_v<std::invoke_result_t<Change, at::Tensor&, Random&>>
  Augment(Change change, double probability = 1)
      : Augment(of_tensors(std::move(change), probability)) {}

 private:
  friend struct detail::AugmentAccess;
  Augment() = default;
  static Augment of_tensors(std::function<void(at::Tensor&, Random&)> change, double probability);

  std::function<void(detail::Canvas&, Random&)> apply_;
  double probability_ = 1;
  bool is_users_ = false;
};

/// What a number is drawn from, evenly: up to `amount` on each side of no change, or `{low, high}`.
struct Spread {
  Spread(double amount = 0) : low(-amount), high(amount), is_relative(true) {}
  Spread(double from, double to) : low(from), high(to), is_relative(false) {}

  double low;
  double high;
  bool is_relative;
};

/// For a warp. A mask always takes the nearest pixel.
enum class Interpolation { nearest, bilinear };

struct JitterOptions {
  /// These three are factors, so 0.4 means 0.6 to 1.4.
  Spread brightness{};
  Spread contrast{};
  Spread saturation{};
  /// In turns of the colour wheel, from -0.5 to 0.5.
  Spread hue{};
};
/// The four changes, in a random order.
[[nodiscard]] Augment color_jitter(const JitterOptions& options, double probability = 1);
[[nodiscard]] Augment random_grayscale(double probability = 0.1);

struct BlurOptions {
  /// Odd, and less than twice the image's sides.
  int kernel_size = 23;
  std::array<double, 2> sigma{0.1, 2};
};
[[nodiscard]] Augment gaussian_blur(const BlurOptions& options = {}, double probability = 1);

struct AffineOptions {
  /// Clockwise.
  Spread degrees{};
  /// The largest shifts across and down, as shares of the width and the height.
  std::array<double, 2> translate{0, 0};
  std::array<double, 2> scale{1, 1};
  /// In degrees.
  Spread shear_x{};
  Spread shear_y{};
  Interpolation interpolation = Interpolation::nearest;
};
[[nodiscard]] Augment random_affine(const AffineOptions& options, double probability = 1);
/// Anticlockwise, about the centre.
[[nodiscard]] Augment random_rotation(Spread degrees, double probability = 1,
                                      Interpolation interpolation = Interpolation::nearest);

struct RandAugmentOptions {
  int operations = 2;
  /// From 0 to 30.
  int magnitude = 9;
  Interpolation interpolation = Interpolation::nearest;
};
[[nodiscard]] Augment rand_augment(const RandAugmentOptions& options = {}, double probability = 1);
/// `TrivialAugmentWide`.
[[nodiscard]] Augment trivial_augment(double probability = 1,
                                      Interpolation interpolation = Interpolation::nearest);

struct ErasingOptions {
  /// The ranges of the rectangle's share of the area, and of its height over width.
  std::array<double, 2> scale{0.02, 0.33};
  std::array<double, 2> ratio{0.3, 3.3};
};
/// The rectangle is 0 after normalising.
[[nodiscard]] Augment random_erasing(double probability = 0.5, const ErasingOptions& options = {});

struct MixupOptions {
  std::int64_t classes = 0;
  /// Of the Beta distribution from which each draws its share. With 0, that one is never chosen.
  double mixup_alpha = 0.2;
  double cutmix_alpha = 1;
  /// The share of each label that is spread over all classes.
  double smoothing = 0;
  /// That a batch is mixed at all. Its labels become soft either way.
  double probability = 1;
  /// The fields.
  std::string image = "image";
  std::string label = "label";
};
/// For `LoaderOptions::transform`: mixes each image, in place, with the one before it, by MixUp
/// or CutMix. The labels become float32 [batch, classes], which `cross_entropy` takes.
[[nodiscard]] std::function<void(Dict&, Random&)> mixup_cutmix(const MixupOptions& options);

}  // namespace hodcart
