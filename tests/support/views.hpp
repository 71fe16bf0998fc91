#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include <random>
#include <set>

#include "support/testing.hpp"

namespace testing {

/// A few views of one table, whose elements are 1, 2, 3 and so on.
inline std::vector<at::Tensor> random_views(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(random() % limit);
  };
  const at::Tensor table = at::arange(1, 5 * 6 * 8 + 1, at::kInt).view({5, 6, 8});
  std::vector<at::Tensor> views;
  for (std::int64_t count = 1 + below(4); count > 0; --count) {
    at::Tensor view = views.empty() || below(3) > 0 ? table : views[below(std::ssize(views))];
    for (std::int64_t steps = 1 + below(4); steps > 0 && view.dim() > 0 && view.numel() > 0;
         --steps) {
      const std::int64_t d = below(view.dim());
      const std::int64_t first = below(view.size(d));
      switch (below(8)) {
        case 0:
          view = view.select(d, first);
          break;
        case 1:
          view = view.transpose(0, d);
          break;
        case 2:
          view = view.unfold(d, first + 1, 1 + below(2));
          break;
        case 3:
          view = view.narrow(d, first, 1).expand(view.sizes());
          break;
        case 4:
          view = view.slice(d, first, view.size(d), 1 + below(3));
          break;
        case 5:
          if (view.stride(-1) == 1 && view.scalar_type() == at::kInt) view = view.view(at::kShort);
          break;
        default:
          view = view.narrow(d, first, below(view.size(d) - first + 1));
      }
    }
    views.push_back(view.alias());
  }
  return views;
}

/// Where each byte of each element lies in the storage, in logical order.
inline std::vector<std::int64_t> addresses_of(const at::Tensor& view) {
  if (view.numel() == 0) return {};
  const auto elements = static_cast<std::int64_t>(view.storage().nbytes()) / view.element_size();
  const at::Tensor indices = at::arange(elements)
                                 .as_strided(view.sizes(), view.strides(), view.storage_offset())
                                 .contiguous();
  std::vector<std::int64_t> addresses;
  addresses.reserve(indices.numel() * view.element_size());
  for (std::int64_t i = 0; i < indices.numel() * view.element_size(); ++i) {
    addresses.push_back(indices.const_data_ptr<std::int64_t>()[i / view.element_size()] *
                            view.element_size() +
                        i % view.element_size());
  }
  return addresses;
}

/// Requires the copies to hold what the views reach, shared as it was, and nothing else.
inline void require_just_what_is_reached(const std::vector<at::Tensor>& views,
                                         const std::vector<at::Tensor>& copies) {
  std::map<std::int64_t, std::int64_t> moved;
  std::set<std::int64_t> reached;
  bool is_one_to_one = true;
  for (std::size_t i = 0; i < views.size(); ++i) {
    CAPTURE(i, views[i].sizes().vec(), views[i].strides().vec(), views[i].storage_offset());
    REQUIRE(copies[i].equal(views[i]));
    REQUIRE((copies[i].is_alias_of(copies[0]) || copies[0].storage().nbytes() == 0));
    REQUIRE_FALSE(copies[i].is_alias_of(views[i]));
    if (views[i].is_non_overlapping_and_dense()) REQUIRE(copies[i].strides() == views[i].strides());
    const std::vector<std::int64_t> from = addresses_of(views[i]);
    const std::vector<std::int64_t> to = addresses_of(copies[i]);
    for (std::size_t byte = 0; byte < from.size(); ++byte) {
      is_one_to_one =
          is_one_to_one && moved.emplace(from[byte], to[byte]).first->second == to[byte];
      reached.insert(to[byte]);
    }
  }
  REQUIRE((is_one_to_one && moved.size() == reached.size()));
  const c10::Storage& storage = copies[0].storage();
  std::size_t leaked = 0;
  for (std::size_t byte = 0; byte < storage.nbytes(); ++byte) {
    leaked +=
        !reached.contains(byte) && static_cast<const char*>(storage.data())[byte] != 0 ? 1 : 0;
  }
  REQUIRE(leaked == 0);
}

}  // namespace testing
