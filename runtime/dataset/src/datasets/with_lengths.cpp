#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

class WithLengths final : public BuiltIn<DatasetWrapper> {
 public:
  WithLengths(std::shared_ptr<const Dataset> dataset,
              std::function<std::int64_t(std::int64_t)> length)
      : BuiltIn(std::move(dataset), Role::select), length_(std::move(length)) {}

  // Its examples are the inner ones. A `packed` above it counts the lengths themselves.
  void add_provenance(Provenance& provenance) const override { inner().add_provenance(provenance); }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] bool is_constant() const override { return false; }
  [[nodiscard]] bool has_lengths() const override { return true; }
  [[nodiscard]] bool may_outgrow_lengths() const override { return false; }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t /*epoch*/) const override {
    check_index(index, size());
    return length_(index);
  }

 private:
  void write(Row& row) const override {
    RowAccess::pass_on(row, {inner(), row.index(), row.epoch()});
  }
  // Only a whole example shows whether the length was right.
  bool write_range(Row& row, LengthRange range) const override {
    return inner().has_lengths() &&
           inner().length(row.index(), row.epoch()) == length(row.index(), row.epoch()) &&
           RowAccess::pass_on(row, {inner(), row.index(), row.epoch()}, range);
  }

  std::function<std::int64_t(std::int64_t)> length_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> with_lengths(std::shared_ptr<const Dataset> dataset,
                                      std::function<std::int64_t(std::int64_t)> length) {
  detail::refuse_mix(detail::present(dataset), "with_lengths");
  if (!length) detail::fail("with_lengths needs a function that gives an example's length");
  return std::make_shared<detail::WithLengths>(std::move(dataset), std::move(length));
}

}  // namespace hodcart
