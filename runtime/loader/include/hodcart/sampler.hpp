#pragma once

#include <functional>
#include <hodcart/random.hpp>
#include <optional>
#include <string>
#include <vector>

namespace hodcart {

/// Chooses whole batches, without regard to ranks. They are dealt out to the ranks in turn.
struct Sampler {
  /// In each epoch, over all ranks.
  std::int64_t batches = 0;
  /// A batch's indices. It draws only from `random`, and runs on the reading thread, ahead of the
  /// loop.
  std::function<std::vector<std::int64_t>(std::int64_t epoch, std::int64_t batch, Random& random)>
      draw{};
  /// What it is made of. A position refuses a sampler that differs.
  std::string fingerprint{};
};

struct ClassSamplerOptions {
  /// In each batch: this many different classes, and this many examples of each.
  std::int64_t classes = 1;
  std::int64_t examples = 1;
  /// By default, enough to hold as many rows as there are labels.
  std::optional<std::int64_t> batches{};
};

/// Batches of P classes by K examples, as for metric learning. Every class is as likely as any
/// other, and one repeats an example only if it has fewer than K. Throws Error for a bad option.
[[nodiscard]] Sampler class_sampler(const std::vector<std::int64_t>& labels,
                                    const ClassSamplerOptions& options);

}  // namespace hodcart
