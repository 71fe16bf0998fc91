#pragma once

// Fuzz targets for the readers of datasets. seeds.py writes their first inputs.

#include <hodcart/audio.hpp>
#include <hodcart/files.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/vision.hpp>

#include "support/folder.hpp"

namespace testing {

inline const Folder& fuzzed_folder() {
  static const Folder folder;
  return folder;
}

inline void read_some(const std::shared_ptr<const hodcart::Dataset>& dataset) {
  const hodcart::Loader loader(dataset,
                               {.batch_size = 16,
                                .workers = 0,
                                .on_error = hodcart::OnError::skip,
                                .on_skip = [](const hodcart::SkippedExample& /*example*/) {}});
  if (dataset->size() > 0) static_cast<void>(loader.batch(0, 0).tensors());
}

inline std::shared_ptr<hodcart::Dataset> one_file(std::string_view bytes) {
  return hodcart::make_dataset(1, {hodcart::bytes_field("image"), hodcart::bytes_field("mask")},
                               [bytes](hodcart::Row& row) {
                                 row.set_text(0, bytes);
                                 row.set_text(1, bytes);
                               });
}

/// CSV, JSON and plain text. The size chooses the name and the options.
inline void read_text_table(std::string_view bytes) {
  const std::array<hodcart::TableOptions, 5> options{
      {{},
       {.columns = {"a"}, .classes = {{"a", {}}}},
       {.stack = {{"s", {"a", "b"}}}, .nulls = {{"s", 0}}, .thousands = ',', .units = {"$"}},
       {.escape = '\\', .hash = {{"b", 7}}, .ragged = {"c"}},
       {.quote = '\0', .keep_empty_rows = true}}};
  const char* const name = bytes.starts_with('{') || bytes.starts_with('[') ? "t.json"
                           : bytes.size() % 2 == 0                          ? "t.csv"
                                                                            : "t.txt";
  read_some(hodcart::table_files({fuzzed_folder().write(name, bytes)},
                                 options.at(bytes.size() % options.size())));
}

/// Parquet and Arrow.
inline void read_columnar_table(std::string_view bytes) {
  const hodcart::TableOptions labelled{.nulls = {{"a", ""}}, .classes = {{"a", {}}}};
  read_some(hodcart::table_files({fuzzed_folder().write("t.parquet", bytes)},
                                 bytes.size() % 2 == 0 ? labelled : hodcart::TableOptions{}));
}

/// The input is a sharded checkpoint's metadata, and from the first zip on its only other file.
inline void read_sharded_checkpoint(std::string_view bytes) {
  const std::string_view metadata = bytes.substr(0, bytes.find("PK\3\4"));
  static_cast<void>(fuzzed_folder().write("__0_0.distcp", bytes.substr(metadata.size())));
  static_cast<void>(hodcart::load(fuzzed_folder().write(".metadata", metadata).parent_path()));
}

inline void read_audio(std::string_view bytes) {
  hodcart::AudioOptions options{.rate = 8000, .max_seconds = 2};
  if (bytes.size() % 2 == 0) options.mel = hodcart::MelOptions{.n_mels = 4, .n_fft = 64};
  if (bytes.size() % 3 == 0) {
    options.seconds = 0.01;
    options.window = hodcart::AudioWindow::random;
  }
  read_some(hodcart::decoded_audio(one_file(bytes), "image", options));
}

inline void read_image_as_its_own_mask(std::string_view bytes) {
  const hodcart::ImageOptions options{
      .size = 4, .crop = hodcart::Crop::random_resized, .max_pixels = 1 << 14};
  read_some(hodcart::decoded_images(one_file(bytes), "image", options, {.mask = "mask"}));
}

inline void read_coco(std::string_view bytes) {
  static const auto image = fuzzed_folder().write("a.pgm", "P2 2 2 9 1 2 3 4");
  read_some(hodcart::coco_boxes(image.parent_path(), fuzzed_folder().write("coco.json", bytes),
                                {.size = 4}));
}

}  // namespace testing
