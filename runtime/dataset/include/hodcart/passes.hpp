#pragma once

// What needs the whole dataset. Each function reads every example at once, on all workers, and
// blocks until it is done. It throws ExampleError for a bad example, and Error for all else.

#include <filesystem>
#include <functional>
#include <hodcart/dataset.hpp>
#include <hodcart/example.hpp>
#include <hodcart/example_error.hpp>
#include <hodcart/progress.hpp>

namespace hodcart {

struct PassOptions {
  /// A folder that keeps the result for the next start, and in which ranks share the work.
  std::filesystem::path cache{};
  /// Names what your functions compute, with every value that they have captured. The result then
  /// outlasts a rebuild of the program and, without `cache`, is kept in the disk cache.
  std::string version{};

  /// With `skip`, a bad example is reported and left out.
  OnError on_error = OnError::fail;
  std::int64_t max_skipped = 100;
  /// Is told of each skipped example, on the calling thread. By default a line goes to the log.
  std::function<void(const SkippedExample&)> on_skip{};

  /// Is told how many examples are done, on the calling thread. By default a long pass logs it.
  Progress progress{};
  /// By default `default_workers()`, or 0 for `from_torch`. With 0 it runs on the calling thread.
  std::optional<int> workers{};
};

/// The examples for which `keeps` is true, in their order. It is a `subset`. Workers call `keeps`
/// in parallel.
[[nodiscard]] std::shared_ptr<Dataset> filter(std::shared_ptr<const Dataset> dataset,
                                              const std::function<bool(const Example&)>& keeps,
                                              const PassOptions& options = {});

/// One fixed field of every example, as a tensor whose first size counts them.
[[nodiscard]] at::Tensor column(const std::shared_ptr<const Dataset>& dataset,
                                const std::string& field, const PassOptions& options = {});

/// The same examples, computed once into files in `folder` and then mapped. It has lengths. It
/// refuses a dataset that draws random numbers.
[[nodiscard]] std::shared_ptr<Dataset> cached(const std::shared_ptr<const Dataset>& dataset,
                                              const std::filesystem::path& folder,
                                              const PassOptions& options = {});
/// The same in `options.cache` or, by default, in the disk cache.
[[nodiscard]] std::shared_ptr<Dataset> cached(const std::shared_ptr<const Dataset>& dataset,
                                              const PassOptions& options = {});

}  // namespace hodcart
