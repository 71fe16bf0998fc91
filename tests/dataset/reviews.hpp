#pragma once

#include "loader/examples.hpp"

namespace testing {

inline std::string review_of(std::int64_t id) {
  return std::string(id % 7, 'a') + std::to_string(id);
}

/// "id", "score" (the id modulo 5), "text", and "tokens": id % 9 + 1 of them, counting up from the
/// id.
inline std::shared_ptr<hodcart::Dataset> reviews(std::int64_t size,
                                                 std::function<void(hodcart::Row&)> before = {}) {
  using namespace hodcart;
  return make_dataset(size,
                      {{"id", at::kLong, {}},
                       {"score", at::kFloat, {}},
                       text_field("text"),
                       {"tokens", at::kInt, {-1}, Extent::padded}},
                      [before = std::move(before)](Row& row) {
                        if (before) before(row);
                        row.span<std::int64_t>("id")[0] = row.index();
                        row.span<float>("score")[0] = static_cast<float>(row.index() % 5);
                        if (row.wants("text")) row.set_text("text", review_of(row.index()));
                        row.resize("tokens", row.index() % 9 + 1);
                        auto next = static_cast<std::int32_t>(row.index());
                        for (std::int32_t& token : row.span<std::int32_t>("tokens")) token = next++;
                      });
}

inline Indices column_of(const std::shared_ptr<const hodcart::Dataset>& dataset,
                         const char* field = "id") {
  return gather(hodcart::Loader(dataset, {.batch_size = 50, .workers = 2}).epoch(0), field);
}

/// Whether two datasets have equal examples.
inline bool are_equal(const hodcart::Dataset& a, const hodcart::Dataset& b) {
  if (a.size() != b.size() || a.fields() != b.fields()) return false;
  for (std::int64_t i = 0; i < a.size(); ++i) {
    const hodcart::Dict theirs = hodcart::example(b, i);
    for (const auto& [name, ours] : hodcart::example(a, i)) {
      if (!ours.as<at::Tensor>().equal(theirs[name].as<at::Tensor>())) return false;
    }
  }
  return true;
}

}  // namespace testing
