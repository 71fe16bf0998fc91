#pragma once

// All that sources of blocks have in common, once they can decode one.

#include <hodcart/detail/block_pins.hpp>

namespace hodcart::detail {

/// The examples of some blocks, by index. Any thread may use it.
class BlockStore {
 public:
  struct Part {
    std::int64_t examples = 0;
    std::int64_t bytes = 0;      // An estimate, once it is decoded.
    std::optional<File> file{};  // Its examples are refused once this has changed.
  };
  using Decode = std::function<BlockCache::InMemory(std::size_t part)>;

  /// `source` names the data in messages.
  BlockStore(std::shared_ptr<const Schema> schema, std::vector<Part> parts, std::string source,
             std::optional<std::int64_t> cache_bytes, Decode decode);
  /// Of blocks that need no decoding, and no cache.
  BlockStore(std::shared_ptr<const Schema> schema, std::vector<BlockCache::InMemory> mapped);
  BlockStore(const BlockStore&) = delete;
  BlockStore& operator=(const BlockStore&) = delete;
  ~BlockStore();

  [[nodiscard]] const Schema& schema() const { return *schema_; }
  [[nodiscard]] std::int64_t size() const { return starts_.back(); }
  /// Null if they are mapped.
  [[nodiscard]] const std::shared_ptr<const Blocks>& blocks() const { return blocks_; }
  /// An example's part, and its row there. Throws Error for an index out of range.
  [[nodiscard]] std::pair<std::size_t, std::int64_t> locate(std::int64_t index) const;

  /// Gives the cache a part that is decoded already.
  void adopt(std::size_t part, const BlockCache::InMemory& block) const;

  /// The row's first fields are the schema's. `owner` gives a bad example its name.
  void write(Row& row, const Dataset& owner, std::optional<LengthRange> range = {}) const;
  [[nodiscard]] bool write_rows(const Rows& rows) const;
  [[nodiscard]] bool can_write_ranges() const;
  void expect(std::int64_t index) const noexcept;
  /// An example's part, if that lies in a store, is not decoded, and is new to the loop.
  [[nodiscard]] std::optional<std::size_t> part_to_fetch(std::int64_t index,
                                                         Fetching& fetching) const;

  /// A block's lengths are kept once one is asked for, in 8 bytes a row.
  [[nodiscard]] std::int64_t length(std::int64_t index) const;
  /// Lets `WantingLengths` find many lengths at once. `owner` has these examples, and outlives it.
  void offer_lengths(const Dataset& owner) const;

 private:
  [[nodiscard]] BlockCache::Decoded get(std::size_t part, std::int64_t examples) const;
  /// Null if the block would have to be decoded, or the thread has to let go of others first.
  [[nodiscard]] BlockPins::Pin* pin_if_ready(BlockPins& pins, std::size_t part) const;
  [[nodiscard]] BlockPins::Pin& pin_alone(BlockPins& pins, std::size_t part) const;
  [[nodiscard]] std::int64_t rows_of(std::size_t part) const {
    return starts_[part + 1] - starts_[part];
  }
  void measure(std::size_t part, bool keeps) const;
  void keep_lengths(std::size_t part, std::unique_ptr<std::int64_t[]> lengths) const;
  void measure_and_store(const Dataset& owner) const;

  std::shared_ptr<const Schema> schema_;
  std::vector<Part> parts_;
  std::vector<std::int64_t> starts_{0};
  std::shared_ptr<BlockCache> cache_;
  std::shared_ptr<const Blocks> blocks_;
  std::vector<BlockCache::InMemory> mapped_;
  mutable std::vector<std::atomic<const std::int64_t*>> lengths_;  // By part. Each is set once.
};

/// A dataset that is the examples of a BlockStore, which the derived constructor makes.
template <class Base = Dataset>
class BlockDataset : public BuiltIn<Base> {
 public:
  [[nodiscard]] std::int64_t size() const final { return store_->size(); }
  [[nodiscard]] std::vector<Field> fields() const final {
    return {store_->schema().fields().begin(), store_->schema().fields().end()};
  }
  [[nodiscard]] bool is_constant() const final { return true; }
  void expect(std::int64_t index) const noexcept final { store_->expect(index); }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const final { return store_->blocks(); }
  [[nodiscard]] bool has_lengths() const override { return !store_->schema().measured().empty(); }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const final {
    return has_lengths() ? store_->length(index) : Base::length(index, epoch);
  }

 protected:
  template <class... Arguments>
  void make_store(Arguments&&... arguments) {
    store_.emplace(std::forward<Arguments>(arguments)...);
    store_->offer_lengths(*this);
  }
  [[nodiscard]] const BlockStore& store() const { return *store_; }

 private:
  void write(Row& row) const final { store_->write(row, *this); }
  bool write_range(Row& row, LengthRange range) const final {
    if (!has_lengths() || !store_->can_write_ranges()) return false;
    store_->write(row, *this, range);
    return true;
  }
  [[nodiscard]] bool write_rows(const Rows& rows) const final { return store_->write_rows(rows); }

  std::optional<BlockStore> store_;
};

}  // namespace hodcart::detail
