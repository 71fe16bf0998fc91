#pragma once

#include <hodcart/batch.hpp>
#include <hodcart/channel.hpp>
#include <hodcart/field.hpp>

namespace hodcart {

namespace detail {
class Collector;
}  // namespace detail

struct LiveBatchOptions {
  std::int64_t batch_size = 1;
  /// How long a batch's first example waits for the others. By default, until the channel closes.
  std::chrono::nanoseconds max_wait = std::chrono::nanoseconds::max();
};

/// What `batches` returns. It is for one thread at a time, which does the copying.
class LiveBatches {
 public:
  class iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return *batch_; }
    const Batch* operator->() const { return &*batch_; }
    iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    friend class LiveBatches;
    std::shared_ptr<detail::Collector> collector_;
    std::optional<Batch> batch_;
  };

  LiveBatches(const Channel<Dict>& examples, std::vector<Field> fields,
              const LiveBatchOptions& options);

  /// It and `++` block for the next batch. Both throw Error for an example that does not fit the
  /// fields. Only that one is dropped, and a new loop over this range goes on with the others.
  [[nodiscard]] iterator begin() const;
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  std::shared_ptr<detail::Collector> collector_;
};

/// Batches of the examples that arrive, until the channel is drained. An example has a tensor, or
/// a number, under each field's name. The batches have no position.
[[nodiscard]] inline LiveBatches batches(const Channel<Dict>& examples, std::vector<Field> fields,
                                         const LiveBatchOptions& options = {}) {
  return {examples, std::move(fields), options};
}

}  // namespace hodcart
