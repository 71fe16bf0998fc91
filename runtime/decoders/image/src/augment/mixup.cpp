#include <ATen/ops/full.h>

#include <boost/random/gamma_distribution.hpp>

#include "../crop.hpp"

namespace hodcart {
namespace detail {
namespace {

// Boost's distributions, unlike the standard's, are the same code on every platform.
double beta_draw(double alpha, Random& random) {
  boost::random::gamma_distribution<double> gamma(alpha);
  const double first = gamma(random);
  const double both = first + gamma(random);
  return both > 0 ? first / both : static_cast<double>(random.bernoulli());
}

HODCART_FOR_EACH_CPU
void mix_floats(float* __restrict own, float* __restrict before, std::int64_t count, float share) {
  for (std::int64_t i = 0; i < count; ++i)
    own[i] = std::exchange(before[i], own[i]) * (1 - share) + own[i] * share;
}

HODCART_FOR_EACH_CPU
void mix_bytes(std::uint8_t* __restrict own, std::uint8_t* __restrict before, std::int64_t count,
               float share) {
  for (std::int64_t i = 0; i < count; ++i) {
    const float mixed = static_cast<float>(std::exchange(before[i], own[i])) * (1 - share) +
                        static_cast<float>(own[i]) * share;
    own[i] = static_cast<std::uint8_t>(std::min(static_cast<int>(mixed + 0.5F), 255));
  }
}

/// Takes one stretch through all images, so that each element is read and written once. `step`
/// gets an image's, and a copy of what the one before it had, which it replaces with its own.
template <class T, class Step>
void pass_along(const at::Tensor& images, std::int64_t begin, std::int64_t end,
                std::vector<T>& carried, Step step) {
  constexpr std::int64_t longest = 16384 / sizeof(T);
  const std::int64_t each = images.numel() / images.size(0);
  T* first = images.mutable_data_ptr<T>();
  for (; begin < end; begin += longest) {
    const T* last = first + (images.size(0) - 1) * each + begin;
    carried.assign(last, last + std::min(longest, end - begin));
    for (std::int64_t i = 0; i < images.size(0); ++i)
      step(first + i * each + begin, carried.data(), std::ssize(carried));
  }
}

template <class T>
void mix_up(const at::Tensor& images, double share, void (*mix)(T*, T*, std::int64_t, float)) {
  std::vector<T> carried;
  pass_along(images, 0, images.numel() / images.size(0), carried,
             [&](T* own, T* before, std::int64_t count) {
               mix(own, before, count, static_cast<float>(share));
             });
}

/// Gives the share that each image keeps.
double cut_mix(const at::Tensor& images, double share, Random& random) {
  const auto around_a_point = [&](std::int64_t length) {
    const std::int64_t middle = random.integer(0, length);
    const auto reach =
        static_cast<std::int64_t>(0.5 * std::sqrt(1 - share) * static_cast<double>(length));
    return std::pair(std::max<std::int64_t>(middle - reach, 0), std::min(middle + reach, length));
  };
  const auto [left, right] = around_a_point(images.size(3));
  const auto [top, bottom] = around_a_point(images.size(2));
  const at::Tensor patches = images.slice(2, top, bottom).slice(3, left, right);
  const at::Tensor last = patches[-1].clone();
  for (std::int64_t i = images.size(0) - 1; i > 0; --i) patches[i].copy_(patches[i - 1]);
  patches[0].copy_(last);
  return 1 - static_cast<double>((right - left) * (bottom - top)) /
                 static_cast<double>(images.size(2) * images.size(3));
}

at::Tensor soft_labels(const at::Tensor& given, double share, const MixupOptions& options) {
  const std::int64_t rows = given.size(0);
  const at::Tensor whole = given.to(at::kLong).contiguous();
  const auto* labels = whole.const_data_ptr<std::int64_t>();
  at::Tensor soft = at::full({rows, options.classes},
                             options.smoothing / static_cast<double>(options.classes), at::kFloat);
  auto* out = soft.mutable_data_ptr<float>();
  for (std::int64_t i = 0; i < rows; ++i) {
    if (labels[i] < 0 || labels[i] >= options.classes)
      fail("mixup_cutmix has ", options.classes, " classes, but a label is ", labels[i]);
    out[i * options.classes + labels[i]] += static_cast<float>(share * (1 - options.smoothing));
    out[(i + 1) % rows * options.classes + labels[i]] +=
        static_cast<float>((1 - share) * (1 - options.smoothing));
  }
  return soft;
}

at::Tensor tensor_in(const Dict& tensors, const std::string& name) {
  const std::optional<Value> value = tensors.get(name);
  if (!value || value->kind() != Value::Kind::tensor) {
    fail("mixup_cutmix needs a field ", quote(name),
         " of a fixed size; its options `image` and `label` name the fields");
  }
  return value->as<at::Tensor>();
}

void mix_batch(Dict& tensors, Random& random, const MixupOptions& options) {
  at::Tensor images = tensor_in(tensors, options.image);
  const at::Tensor labels = tensor_in(tensors, options.label);
  if (images.dim() != 4 || !images.is_cpu() ||
      (images.scalar_type() != at::kFloat && images.scalar_type() != at::kByte)) {
    fail(
        "mixup_cutmix needs float32 or uint8 images of [batch, channels, height, width] on the "
        "CPU, not ",
        dtype_name(images.scalar_type()), ' ', images.sizes());
  }
  if (labels.dim() != 1 || labels.size(0) != images.size(0) ||
      !at::isIntegralType(labels.scalar_type(), false)) {
    fail("mixup_cutmix needs a whole number as each image's label, not ",
         dtype_name(labels.scalar_type()), ' ', labels.sizes());
  }
  if (!images.is_contiguous(images.suggest_memory_format()))
    tensors.set(options.image, images = images.contiguous());
  double share = 1;
  if (images.numel() > 0 && random.bernoulli(options.probability)) {
    if (options.mixup_alpha == 0 || (options.cutmix_alpha > 0 && random.bernoulli())) {
      share = cut_mix(images, beta_draw(options.cutmix_alpha, random), random);
    } else {
      share = beta_draw(options.mixup_alpha, random);
      images.scalar_type() == at::kFloat ? mix_up<float>(images, share, mix_floats)
                                         : mix_up<std::uint8_t>(images, share, mix_bytes);
    }
  }
  tensors.set(options.label, soft_labels(labels, share, options));
}

}  // namespace
}  // namespace detail

std::function<void(Dict&, Random&)> mixup_cutmix(const MixupOptions& options) {
  const auto is_within = [](double number, double most) { return number >= 0 && number <= most; };
  if (options.classes < 1) detail::fail("mixup_cutmix needs the number of classes");
  if (!is_within(options.mixup_alpha, 1e6) || !is_within(options.cutmix_alpha, 1e6) ||
      options.mixup_alpha + options.cutmix_alpha == 0) {
    detail::fail("mixup_alpha and cutmix_alpha are 0 to 1000000, and not both 0");
  }
  if (!is_within(options.smoothing, 1) || !is_within(options.probability, 1))
    detail::fail("smoothing and probability are 0 to 1");
  return [options](Dict& tensors, Random& random) { detail::mix_batch(tensors, random, options); };
}

}  // namespace hodcart
