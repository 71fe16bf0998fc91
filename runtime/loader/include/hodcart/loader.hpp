#pragma once

#include <hodcart/batch.hpp>
#include <hodcart/block_source.hpp>
#include <hodcart/dataset.hpp>
#include <hodcart/datasets.hpp>
#include <hodcart/live_batches.hpp>
#include <hodcart/loader_options.hpp>
#include <hodcart/loader_stats.hpp>
#include <hodcart/maps.hpp>
#include <hodcart/packed.hpp>
#include <hodcart/passes.hpp>
#include <hodcart/pool.hpp>
#include <hodcart/torch_dataset.hpp>

namespace hodcart {

namespace detail {
class LoaderState;
class Pass;
}  // namespace detail

/// The batches of one epoch, for one thread at a time. It keeps its loader alive. Leaving it early
/// waits only for the examples that are being filled. After that, or after its end, none is.
class Epoch {
 public:
  class iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    iterator() = default;
    /// Blocks until the batch is ready. If that throws ExampleError, `++` still goes on.
    const Batch& operator*() const;
    const Batch* operator->() const { return &**this; }
    iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t end) const;

   private:
    friend class Epoch;
    explicit iterator(std::shared_ptr<detail::Pass> pass) : pass_(std::move(pass)) {}
    std::shared_ptr<detail::Pass> pass_;
  };

  /// Each call starts a new pass, from the first batch.
  [[nodiscard]] iterator begin() const;
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }
  /// The number of batches. With `max_tokens`, it reads every length that is left.
  [[nodiscard]] std::int64_t size() const;
  /// The position just before its first batch.
  [[nodiscard]] Dict position() const;

 private:
  friend class Loader;
  Epoch(std::shared_ptr<detail::LoaderState> loader, std::int64_t epoch, Value position)
      : loader_(std::move(loader)), epoch_(epoch), position_(std::move(position)) {}

  std::shared_ptr<detail::LoaderState> loader_;
  std::int64_t epoch_;
  Value position_;
};

/// Turns a Dataset into prefetched batches. Any thread may call any method; copies are one loader.
class Loader {
 public:
  /// Throws Error for a bad option or Field, or for a `shard` that was forgotten.
  explicit Loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options = {});
  Loader(const Loader&) = default;
  Loader& operator=(const Loader&) = default;

  /// The batches of an epoch that `position` does not cover; all of them if it is none. Throws
  /// Error for a position of another seed, order or dataset, or from a newer release.
  [[nodiscard]] Epoch epoch(std::int64_t epoch, const Value& position = {}) const;
  /// One of an epoch's batches. It blocks, and throws ExampleError as a loop would.
  [[nodiscard]] Batch batch(std::int64_t epoch, std::int64_t index) const;
  /// The number of batches in an epoch, which is the same on every rank. With `max_tokens` it
  /// throws Error, since epochs differ.
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] LoaderStats stats() const;

 private:
  std::shared_ptr<detail::LoaderState> state_;
};

}  // namespace hodcart
