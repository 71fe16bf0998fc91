#pragma once

#include <hodcart/loader.hpp>

namespace testing {

using Indices = std::vector<std::int64_t>;

/// Each example is its index and two random numbers. `before` may throw or wait.
inline std::shared_ptr<hodcart::Dataset> numbered(std::int64_t size,
                                                  std::function<void(std::int64_t)> before = {}) {
  return hodcart::make_dataset(size, {{"index", at::kLong, {}}, {"noise", at::kFloat, {2}}},
                               [before = std::move(before)](hodcart::Row& row) {
                                 if (before) before(row.index());
                                 row.span<std::int64_t>(0)[0] = row.index();
                                 for (float& x : row.span<float>(1)) x = row.random().uniform();
                               });
}

template <class T = std::int64_t>
std::vector<T> elements(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.contiguous();
  return {plain.const_data_ptr<T>(), plain.const_data_ptr<T>() + plain.numel()};
}

template <class T = std::int64_t>
std::vector<T> gather(const hodcart::Epoch& epoch, std::string_view field = "index") {
  std::vector<T> all;
  for (const hodcart::Batch& batch : epoch) {
    for (const T element : elements<T>(batch[field])) all.push_back(element);
  }
  return all;
}

/// The batches of all ranks, step by step, up to `steps`. It moves the position on.
inline std::vector<hodcart::Batch> on_ranks(int world,
                                            const std::shared_ptr<const hodcart::Dataset>& dataset,
                                            hodcart::LoaderOptions options, std::int64_t epoch,
                                            hodcart::Value& position,
                                            std::int64_t steps = INT64_MAX) {
  std::vector<hodcart::Epoch::iterator> ranks;
  for (int rank = 0; rank < world; ++rank) {
    options.shard = {rank, world};
    ranks.push_back(hodcart::Loader(dataset, options).epoch(epoch, position).begin());
  }
  std::vector<hodcart::Batch> batches;
  for (; steps > 0 && ranks[0] != std::default_sentinel; --steps) {
    for (hodcart::Epoch::iterator& rank : ranks) batches.push_back(*rank), ++rank;
    position = batches.back().position();
  }
  return batches;
}

inline Indices up_to(std::int64_t size) {
  Indices all(size);
  for (std::int64_t i = 0; i < size; ++i) all[i] = i;
  return all;
}

inline Indices sorted(Indices indices) {
  std::ranges::sort(indices);
  return indices;
}

}  // namespace testing
