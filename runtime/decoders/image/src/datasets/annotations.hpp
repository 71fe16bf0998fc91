#pragma once

#include <hodcart/vision.hpp>

namespace hodcart::detail {

/// The masks, boxes and points in other fields of an image's example. Any thread may use it.
class Annotations {
 public:
  /// Throws Error for a field that the dataset lacks, or that cannot hold its kind.
  Annotations(const Dataset& dataset, ImageTargets targets, const ImageOptions& options);

  /// What `write` fills, by their names.
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }
  void write(const Example& in, const Geometry& geometry, Row& out) const;
  [[nodiscard]] std::string version() const;

 private:
  /// A field of numbers or, as "json:boxes", a key of a field of JSON.
  struct Numbers {
    [[nodiscard]] const std::string& name() const { return key.empty() ? field : key; }
    [[nodiscard]] std::vector<double> in(const Example& example) const;

    std::string field;
    std::string key;
  };

  std::optional<Numbers> add_numbers(const Dataset& dataset, const std::string& source, Field made);
  void write_boxes(const Numbers& source, const Example& in, const Geometry& geometry,
                   Row& out) const;
  void write_points(const Numbers& source, const Example& in, const Geometry& geometry,
                    Row& out) const;

  ImageTargets targets_;
  std::int64_t point_size_;
  std::optional<Numbers> boxes_;
  std::optional<Numbers> labels_;
  std::optional<Numbers> points_;
  std::vector<Field> fields_;
};

}  // namespace hodcart::detail
