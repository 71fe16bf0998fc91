#pragma once

#include <filesystem>
#include <hodcart/loader.hpp>

namespace samples {

/// Fashion-MNIST, normalised. The training set is flipped at random.
class Fashion : public hodcart::Dataset {
 public:
  static constexpr int side = 28;
  static constexpr int pixels = side * side;
  static constexpr int classes = 10;
  static constexpr float mean = 0.286F;
  static constexpr float deviation = 0.353F;
  enum class Part { training, test };

  /// Reads the part's two IDX files, with or without .gz. Throws hodcart::Error.
  Fashion(const std::filesystem::path& folder, Part part);

  [[nodiscard]] std::int64_t size() const override { return std::ssize(labels); }
  [[nodiscard]] std::vector<hodcart::Field> fields() const override {
    return {{"image", at::kFloat, {1, side, side}}, {"label", at::kLong, {}}};
  }
  void fill(hodcart::Row& row) const override {
    write_image(row.index(), flips_ && row.random().bernoulli(),
                row.uninitialized_span<float>(0).data());
    row.span<std::int64_t>(1)[0] = labels[row.index()];
  }

  // Without this, over half of the time goes on waiting for memory.
  void expect(std::int64_t index) const noexcept override {
    const std::uint8_t* image = &images[index * pixels];
    for (int i = 0; i < pixels; i += 64) __builtin_prefetch(image + i);
    __builtin_prefetch(&labels[index]);
  }

  void write_image(std::int64_t index, bool flipped, float* out) const;

  std::vector<std::uint8_t> images;
  std::vector<std::uint8_t> labels;

 private:
  bool flips_;
};

}  // namespace samples
