#include "annotations.hpp"

#include <ATen/ops/from_blob.h>

#include <hodcart/detail/decoders.hpp>
#include <hodcart/detail/hashing.hpp>
#include <hodcart/detail/schema.hpp>
#include <nlohmann/json.hpp>

#include "../targets.hpp"
#include "stored_image.hpp"

namespace hodcart::detail {
namespace {

void append_numbers(const nlohmann::json& value, int depth, std::vector<double>& numbers) {
  constexpr int deepest = 3;
  if (value.is_number()) return numbers.push_back(value.get<double>());
  if (!value.is_array() || depth == deepest) fail_damaged("it is no list of numbers");
  for (const nlohmann::json& element : value) append_numbers(element, depth + 1, numbers);
}

std::int64_t count_of(const std::vector<double>& numbers, std::int64_t each,
                      std::string_view name) {
  if (std::ssize(numbers) % each != 0)
    fail_damaged(quote(name), " has ", numbers.size(), " numbers, and not ", each, " for each");
  return std::ssize(numbers) / each;
}

}  // namespace

std::vector<double> Annotations::Numbers::in(const Example& example) const {
  if (key.empty()) {
    const at::Tensor values = example.tensor(field).to(at::kDouble);
    return {values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel()};
  }
  const auto json = nlohmann::json::parse(example.text(field), nullptr, /*allow_exceptions=*/false);
  if (!json.contains(key)) fail_damaged(quote(field), " is not JSON with the key ", quote(key));
  std::vector<double> numbers;
  naming([&] { return quote(key); }, [&] { append_numbers(json[key], 0, numbers); });
  return numbers;
}

Annotations::Annotations(const Dataset& dataset, ImageTargets targets, const ImageOptions& options)
    : targets_(std::move(targets)), point_size_(targets_.has_visibility ? 3 : 2) {
  if (!targets_.mask.empty()) {
    const Field stored = field_to_decode(dataset, targets_.mask);
    if (!holds_bytes(stored) &&
        (stored.shape.size() != 2 || !at::isIntegralType(stored.dtype, true)))
      fail("a mask is a file's bytes, or ids of [height, width], but not ", describe(stored));
    fields_.push_back(mask_field(options, targets_.mask = stored.name));
  }
  if (!targets_.labels.empty() && targets_.boxes.empty()) fail("`labels` are those of `boxes`");
  boxes_ = add_numbers(dataset, targets_.boxes, {"", at::kFloat, {-1, 4}, Extent::ragged});
  labels_ = add_numbers(dataset, targets_.labels, {"", at::kLong, {-1}, Extent::ragged});
  points_ =
      add_numbers(dataset, targets_.points, {"", at::kFloat, {-1, point_size_}, Extent::ragged});
  if (points_ && (options.flip || options.vertical_flip) && !targets_.mirrored_points) {
    fail(
        "a flip makes a left point a right one; list each point's mirror image in "
        "`mirrored_points`, or leave that list empty if they have no sides");
  }
  std::vector<int> order = targets_.mirrored_points.value_or(std::vector<int>());
  std::ranges::sort(order);
  if (!std::ranges::equal(order, std::views::iota(0, static_cast<int>(order.size()))))
    fail("`mirrored_points` has each number from 0 up to its size once");
}

std::optional<Annotations::Numbers> Annotations::add_numbers(const Dataset& dataset,
                                                             const std::string& source,
                                                             Field made) {
  if (source.empty()) return std::nullopt;
  const bool is_field = std::ranges::count(dataset.fields(), source, &Field::name) > 0;
  const std::size_t colon = is_field ? std::string::npos : source.find(':');
  const Field stored = field_to_decode(dataset, source.substr(0, colon));
  Numbers numbers{stored.name, colon == std::string::npos ? "" : source.substr(colon + 1)};
  const bool is_text = holds_bytes(stored) && stored.extent == Extent::ragged;
  if (is_text == numbers.key.empty()) {
    fail(
        "numbers come from a field of them or, as \"json:boxes\", from a key of a field of JSON, "
        "but ",
        quote(source), " is ", describe(stored));
  }
  if (made.shape.size() == 2 && stored.shape.size() > 1 && stored.shape.back() > 0 &&
      stored.shape.back() != made.shape[1]) {
    fail(describe(stored), " should have ", made.shape[1], " numbers for each",
         made.shape[1] == 4 ? "" : "; `has_visibility` says whether a point has a third");
  }
  made.name = numbers.name();
  made.classes = stored.classes;
  fields_.push_back(std::move(made));
  return numbers;
}

void Annotations::write(const Example& in, const Geometry& geometry, Row& out) const {
  if (!targets_.mask.empty()) {
    const Moves& moves = geometry.moves();
    fill_mask(read_mask_in(in, targets_.mask, moves.max_pixels), moves, out, 1);
  }
  if (boxes_) write_boxes(*boxes_, in, geometry, out);
  if (points_) write_points(*points_, in, geometry, out);
}

void Annotations::write_boxes(const Numbers& source, const Example& in, const Geometry& geometry,
                              Row& out) const {
  std::vector<double> corners = source.in(in);
  const std::int64_t count = count_of(corners, 4, source.name());
  if (targets_.box_format == BoxFormat::xywh) {
    for (std::size_t i = 0; i < corners.size(); ++i) corners[i] += i % 4 < 2 ? 0 : corners[i - 2];
  }
  const std::vector<double> labels = labels_ ? labels_->in(in) : std::vector<double>(count);
  if (std::ssize(labels) != count)
    fail_damaged("it has ", labels.size(), " labels for ", count, " boxes");
  const at::Tensor moved = geometry.boxes(at::from_blob(corners.data(), {count, 4}, at::kDouble));
  std::vector<float> boxes;
  std::vector<std::int64_t> kept_labels;
  for (std::int64_t i = 0; i < count; ++i) {
    const double* box = moved.const_data_ptr<double>() + 4 * i;
    if (!(std::abs(labels[i]) < 0x1p53) || labels[i] != std::floor(labels[i]))
      fail_damaged("the label ", labels[i], " is no whole number");
    if (labels_ && !is_visible_box(box)) continue;
    boxes.insert(boxes.end(), box, box + 4);
    kept_labels.push_back(static_cast<std::int64_t>(labels[i]));
  }
  out.resize(source.name(), std::ssize(kept_labels));
  std::ranges::copy(boxes, out.span<float>(source.name()).begin());
  if (!labels_) return;
  out.resize(labels_->name(), std::ssize(kept_labels));
  std::ranges::copy(kept_labels, out.span<std::int64_t>(labels_->name()).begin());
}

void Annotations::write_points(const Numbers& source, const Example& in, const Geometry& geometry,
                               Row& out) const {
  std::vector<double> numbers = source.in(in);
  const std::int64_t count = count_of(numbers, point_size_, source.name());
  const at::Tensor given = at::from_blob(numbers.data(), {count, point_size_}, at::kDouble);
  const at::Tensor moved = geometry.points(given.slice(1, 0, 2));
  const std::span<const int> mirrored =
      targets_.mirrored_points ? *targets_.mirrored_points : std::span<const int>();
  const std::int64_t group = std::max<std::int64_t>(std::ssize(mirrored), 1);
  if (count % group != 0)
    fail_damaged("it has ", count, " points, but `mirrored_points` has ", group);
  out.resize(source.name(), count);
  float* point = out.span<float>(source.name()).data();
  for (std::int64_t i = 0; i < count; ++i, point += point_size_) {
    const bool swaps = !mirrored.empty() && geometry.flipped();
    const std::int64_t from = swaps ? i - i % group + mirrored[i % group] : i;
    std::copy_n(moved.const_data_ptr<float>() + 2 * from, 2, point);
    if (!targets_.has_visibility) continue;
    const ImageSize size = geometry.size();
    const bool is_inside = point[0] >= 0 && point[0] <= static_cast<float>(size.width) &&
                           point[1] >= 0 && point[1] <= static_cast<float>(size.height);
    point[2] = is_inside ? static_cast<float>(numbers[3 * from + 2]) : 0;
  }
}

std::string Annotations::version() const {
  const auto& [mask, boxes, box_format, labels, points, has_visibility, mirrored_points, partners] =
      targets_;
  return Hasher()
      .add(mask, boxes, box_format, labels, points, has_visibility, mirrored_points, partners)
      .text();
}

}  // namespace hodcart::detail
