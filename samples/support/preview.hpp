#pragma once

// A batch of pictures as one PNG, with their masks and boxes drawn over them.

#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <png.h>

#include <hodcart/vision.hpp>

namespace samples {

inline at::Tensor colours_of(const at::Tensor& ids) {
  const at::Tensor palette =
      at::tensor({240, 228, 66, 0, 114, 178, 213, 94, 0, 0, 158, 115, 204, 121, 167, 86, 180, 233})
          .view({-1, 3});
  return palette.index({ids.remainder(palette.size(0))});
}

/// Levels of [height, width, 3].
inline at::Tensor drawn_example(const hodcart::Dict& batch, std::int64_t row,
                                const hodcart::ImageOptions& options) {
  const at::Tensor image = batch["image"].as<at::Tensor>()[row].permute({1, 2, 0});
  at::Tensor levels =
      ((image * at::tensor(options.std) + at::tensor(options.mean)) * 255).round().clamp(0, 255);
  if (batch.contains("mask")) {
    const at::Tensor ids = batch["mask"].as<at::Tensor>()[row];
    const at::Tensor tinted =
        at::where(ids.eq(options.mask_fill).unsqueeze(2), 200, (levels + 2 * colours_of(ids)) / 3);
    levels = at::where(ids.eq(0).unsqueeze(2), levels, tinted);
  }
  if (!batch.contains("boxes")) return levels;
  const at::Tensor boxes = batch["boxes"][row].as<at::Tensor>().round().to(at::kLong);
  for (std::int64_t i = 0; i < boxes.size(0); ++i) {
    const auto edge = [&](int k) { return boxes[i][k].item<std::int64_t>(); };
    const at::Tensor box = levels.slice(0, edge(1), edge(3)).slice(1, edge(0), edge(2));
    const at::Tensor inside = box.slice(0, 1, -1).slice(1, 1, -1);
    const at::Tensor kept = inside.clone();
    box.fill_(255);
    inside.copy_(kept);
  }
  return levels;
}

inline void write_png(const at::Tensor& bytes, const std::string& path) {
  const at::Tensor rows = bytes.contiguous();
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = rows.size(1);
  png.height = rows.size(0);
  png.format = rows.dim() == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  if (png_image_write_to_file(&png, path.c_str(), 0, rows.const_data_ptr(), 0, nullptr) == 0) {
    throw hodcart::Error(path + ": " + png.message);
  }
}

/// The batch has "image", and may have "mask" and "boxes".
inline void write_preview(const hodcart::Dict& batch, const hodcart::ImageOptions& options,
                          const std::string& path) {
  constexpr std::int64_t gap = 2;
  const std::int64_t count = batch["image"].as<at::Tensor>().size(0);
  if (count == 0) throw hodcart::Error("no picture of the first batch could be read");
  const auto columns = static_cast<std::int64_t>(std::ceil(std::sqrt(count)));
  const std::int64_t rows = (count + columns - 1) / columns;
  const auto [height, width] = options.size;
  const at::Tensor grid =
      at::full({rows * (height + gap) + gap, columns * (width + gap) + gap, 3}, 255, at::kByte);
  for (std::int64_t i = 0; i < count; ++i) {
    grid.narrow(0, gap + i / columns * (height + gap), height)
        .narrow(1, gap + i % columns * (width + gap), width)
        .copy_(drawn_example(batch, i, options));
  }
  write_png(grid, path);
}

}  // namespace samples
