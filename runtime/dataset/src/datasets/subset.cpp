#include <hodcart/datasets.hpp>
#include <hodcart/detail/fingerprint.hpp>

#include "selection.hpp"

namespace hodcart {

std::shared_ptr<Dataset> subset(std::shared_ptr<const Dataset> dataset,
                                std::vector<std::int64_t> indices) {
  detail::refuse_mix(detail::present(dataset), "subset");
  const std::int64_t available = dataset->size();
  std::int64_t reach = 0;
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= available) {
      detail::fail("a subset cannot have example ", index, " of a dataset of ", available);
    }
    reach = std::max(reach, index + 1);
  }
  const std::int64_t size = std::ssize(indices);
  std::string recipe = "subset " + detail::digest_of(indices);
  return detail::selection(std::move(dataset), size, reach, std::move(recipe),
                           [indices = std::move(indices)](std::int64_t i) { return indices[i]; });
}

}  // namespace hodcart
