#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

class WithLengths final : public DatasetWrapper {
 public:
  WithLengths(std::shared_ptr<const Dataset> dataset,
              std::function<std::int64_t(std::int64_t)> length)
      : DatasetWrapper(std::move(dataset), Role::select), length_(std::move(length)) {}

  void fill(Row& row) const override {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    RowAccess::forward(row, {inner(), row.index(), row.epoch()});
  }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] bool is_constant() const override { return false; }
  [[nodiscard]] bool has_lengths() const override { return true; }
  [[nodiscard]] bool may_outgrow_lengths() const override { return false; }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t /*epoch*/) const override {
    check_index(index, size());
    return length_(index);
  }
  // Only a whole example shows whether the length was right.
  bool fill_range(Row& row, std::int64_t begin, std::int64_t end) const override {
    return inner().has_lengths() &&
           inner().length(row.index(), row.epoch()) == length(row.index(), row.epoch()) &&
           DatasetWrapper::fill_range(row, begin, end);
  }

 private:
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
