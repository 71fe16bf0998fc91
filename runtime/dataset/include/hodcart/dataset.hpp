#pragma once

#include <hodcart/blocks.hpp>
#include <hodcart/containers.hpp>
#include <hodcart/file.hpp>
#include <hodcart/row.hpp>

namespace hodcart {

namespace detail {

class EndlessOrder;
class Fetching;
struct Provenance;

/// No two datasets of a process have the same, copies included.
class DatasetId {
 public:
  DatasetId() noexcept;
  DatasetId(const DatasetId& /*other*/) noexcept : DatasetId() {}
  DatasetId& operator=(const DatasetId& other) noexcept;

  std::uint64_t value;
};

}  // namespace detail

/// Examples by index. A loader reads `fields` once, and `size` before each loop. Only the first
/// three methods are needed. All run on many threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::vector<Field> fields() const = 0;
  /// Writes example `row.index()`. It asks for every field, draws only from `row.random()`, and
  /// runs with grad mode off.
  virtual void fill(Row& row) const = 0;

  /// A hint that this worker will soon fill that example, for `__builtin_prefetch`.
  virtual void expect(std::int64_t /*index*/) const noexcept {}
  /// \private Says which bytes in stores an example will read. The index is in range.
  virtual void fetch_ahead(std::int64_t /*index*/, std::int64_t /*epoch*/,
                           detail::Fetching& /*fetching*/) const {}
  /// Writes every element of several examples, as `fill` would, or returns false. After that, or
  /// an exception, they go through `fill`.
  virtual bool fill_rows(const Rows& /*rows*/) const { return false; }

  /// Whether its size and examples never change, so that a loader may fill ahead between loops.
  [[nodiscard]] virtual bool is_constant() const { return false; }
  /// The files that it reads. A stored pass over it is computed again once one has changed.
  [[nodiscard]] virtual std::vector<File> files() const { return {}; }
  /// What it is made of, but not where that lies. A position refuses a dataset that differs. By
  /// default it is the sizes of `files()`, and samples of their bytes.
  [[nodiscard]] virtual std::string fingerprint() const;
  /// \private All that its examples depend on, for a stored pass.
  virtual void add_provenance(detail::Provenance& provenance) const;
  /// What an error calls the example, such as its file's name.
  [[nodiscard]] virtual std::string name_of(std::int64_t /*index*/) const { return {}; }

  /// For `max_tokens` and `packed`: an example's length, without reading it.
  [[nodiscard]] virtual bool has_lengths() const { return false; }
  [[nodiscard]] virtual std::int64_t length(std::int64_t index, std::int64_t epoch) const;
  /// \private Whether the lengths are those of examples that a wrapper has changed since.
  [[nodiscard]] virtual bool may_outgrow_lengths() const { return false; }
  /// For `packed`: as `fill`, but each field of the example's length gets only the elements from
  /// `begin` to `end`. If it cannot, it writes nothing and returns false.
  virtual bool fill_range(Row& /*row*/, std::int64_t /*begin*/, std::int64_t /*end*/) const {
    return false;
  }

  /// For `Order::streamed`: which examples are cheap to read together. Null if all are alike.
  [[nodiscard]] virtual std::shared_ptr<const Blocks> blocks() const { return nullptr; }

  /// Whether an index means another example in each epoch, as in a `mix`.
  [[nodiscard]] virtual bool changes_with_epoch() const { return false; }
  /// \private Not null if it is a `mix`, example for example.
  [[nodiscard]] virtual const detail::EndlessOrder* mix_order() const { return nullptr; }

  /// For a dataset whose examples depend on their batch, as those of `from_torch` may. A loader
  /// then calls `make_batch` in place of `fill`, by default on the reading thread. It gives a new
  /// tensor for each field, with a row for each index.
  [[nodiscard]] virtual bool makes_batches() const { return false; }
  [[nodiscard]] virtual Dict make_batch(std::span<const std::int64_t> indices) const;

 private:
  friend struct detail::RowAccess;
  detail::DatasetId id_;
};

/// A base for a dataset over one other. It passes every optional method on, through `inner_index`.
class DatasetWrapper : public Dataset {
 public:
  /// What the derived class does. One that may `change` examples passes on nothing that would go
  /// around its own `fill`, and is not constant unless it says so. One that only does `select`
  /// overrides neither `fields` nor `fill`.
  enum class Role { change, select };

  explicit DatasetWrapper(std::shared_ptr<const Dataset> inner, Role role = Role::change);

  [[nodiscard]] std::int64_t size() const override { return inner_->size(); }
  [[nodiscard]] std::vector<Field> fields() const override { return inner_->fields(); }
  void fill(Row& row) const override;

  void expect(std::int64_t index) const noexcept override { inner_->expect(inner_index(index)); }
  /// \private
  void fetch_ahead(std::int64_t index, std::int64_t epoch,
                   detail::Fetching& fetching) const override;
  bool fill_rows(const Rows& rows) const override;
  [[nodiscard]] bool is_constant() const override { return selects_ && inner_->is_constant(); }
  [[nodiscard]] std::string fingerprint() const override { return inner_->fingerprint(); }
  /// \private
  void add_provenance(detail::Provenance& provenance) const override;
  [[nodiscard]] std::string name_of(std::int64_t index) const override;
  [[nodiscard]] bool has_lengths() const override { return inner_->has_lengths(); }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override;
  /// \private
  [[nodiscard]] bool may_outgrow_lengths() const override {
    return !selects_ || inner_->may_outgrow_lengths();
  }
  bool fill_range(Row& row, std::int64_t begin, std::int64_t end) const override;
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override;
  [[nodiscard]] bool changes_with_epoch() const override { return inner_->changes_with_epoch(); }
  /// \private
  [[nodiscard]] const detail::EndlessOrder* mix_order() const override {
    return inner_->mix_order();
  }
  [[nodiscard]] bool makes_batches() const override { return selects_ && inner_->makes_batches(); }
  [[nodiscard]] Dict make_batch(std::span<const std::int64_t> indices) const override;

 protected:
  [[nodiscard]] const Dataset& inner() const { return *inner_; }
  /// The inner example behind one of this dataset's.
  [[nodiscard]] virtual std::int64_t inner_index(std::int64_t index) const noexcept {
    return index;
  }

 private:
  [[nodiscard]] std::int64_t checked_inner_index(std::int64_t index) const;
  [[nodiscard]] std::vector<std::int64_t> inner_indices(std::span<const std::int64_t> own) const;

  std::shared_ptr<const Dataset> inner_;
  bool selects_;
};

}  // namespace hodcart
