#include <deque>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/maps.hpp>

namespace hodcart {
namespace detail {
namespace {

class Zipped final : public BuiltIn<> {
 public:
  explicit Zipped(const std::vector<std::shared_ptr<const Dataset>>& datasets) {
    if (datasets.empty()) fail("zip needs at least one dataset");
    for (const std::shared_ptr<const Dataset>& dataset : datasets) {
      refuse_mix(present(dataset), "zip");
      Side& side = sides_.emplace_back(dataset);
      for (const Field& field : side.schema.fields()) {
        if (std::ranges::count(fields_, field.name, &Field::name) > 0) {
          fail("two datasets of zip have a field ", quote(field.name),
               "; give one another name with rename_fields");
        }
        side.routes.push_back(static_cast<Route>(fields_.size()));
        fields_.push_back(field);
      }
    }
    const Schema all(fields_);
    for (Side& side : sides_) {
      side.is_measured =
          std::ranges::find_first_of(side.routes, all.measured(), [](Route a, std::size_t b) {
            return std::cmp_equal(a, b);
          }) != side.routes.end();
    }
    static_cast<void>(size());
  }

  [[nodiscard]] std::int64_t size() const override {
    const std::int64_t first = sides_.front().dataset->size();
    for (std::size_t i = 1; i < sides_.size(); ++i) {
      const std::int64_t own = sides_[i].dataset->size();
      if (own != first)
        fail("zip's dataset ", i, " has ", own, " examples, but its first has ", first);
    }
    return first;
  }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  void fetch_ahead(std::int64_t index, std::int64_t epoch, Fetching& fetching) const override {
    for (const Side& side : sides_) side.dataset->fetch_ahead(index, epoch, fetching);
  }
  void expect(std::int64_t index) const noexcept override {
    for (const Side& side : sides_) side.dataset->expect(index);
  }
  [[nodiscard]] bool is_constant() const override {
    return std::ranges::all_of(sides_, &Dataset::is_constant, &Side::dataset);
  }
  [[nodiscard]] std::string fingerprint() const override {
    std::string all;
    for (const Side& side : sides_) {
      all += concat(all.empty() ? "" : "; ", fingerprint_or_size(*side.dataset));
    }
    return "zip(" + all + ')';
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add("zip", sides_.size());
    for (const Side& side : sides_) side.dataset->add_provenance(provenance);
  }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    return sides_.front().dataset->name_of(index);
  }

  [[nodiscard]] bool has_lengths() const override {
    const auto lacks = [](const Side& side) {
      return side.is_measured && !side.dataset->has_lengths();
    };
    return std::ranges::any_of(sides_, &Side::is_measured) && std::ranges::none_of(sides_, lacks);
  }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    if (!has_lengths()) return Dataset::length(index, epoch);
    std::int64_t longest = 0;
    for (const Side& side : sides_) {
      if (side.is_measured) longest = std::max(longest, side.dataset->length(index, epoch));
    }
    return longest;
  }
  [[nodiscard]] bool may_outgrow_lengths() const override {
    return std::ranges::any_of(sides_, &Dataset::may_outgrow_lengths, &Side::dataset);
  }
  // An order can follow only one dataset's blocks. The others' are kept until they are used up.
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override {
    for (const Side& side : sides_) {
      if (std::shared_ptr<const Blocks> own = side.dataset->blocks()) return own;
    }
    return nullptr;
  }

 private:
  struct Side {
    explicit Side(std::shared_ptr<const Dataset> given)
        : dataset(std::move(given)), schema(dataset->fields()) {}

    std::shared_ptr<const Dataset> dataset;
    Schema schema;
    std::vector<Route> routes;
    bool is_measured = false;
  };

  // Each dataset has random numbers of its own, so that none depends on what the others drew.
  void write(Row& row) const override {
    bool has_drawn = false;
    for (std::size_t i = 0; i < sides_.size(); ++i) {
      Random random = row.random().child(i).child(row.random().draws());
      const InnerExample example{*sides_[i].dataset, row.index(), row.epoch(),
                                 static_cast<std::int64_t>(i)};
      RowAccess::read(row, example, sides_[i].routes, random);
      has_drawn = has_drawn || random.draws() > 0;
    }
    // A second example that is read into this row must get other numbers.
    if (has_drawn) row.random()();
  }
  [[nodiscard]] bool write_rows(const Rows& rows) const override {
    return std::ranges::all_of(sides_, [&](const Side& side) {
      return RowAccess::read_rows(rows, *side.dataset, side.schema, side.routes);
    });
  }

  std::deque<Side> sides_;
  std::vector<Field> fields_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> zip(std::vector<std::shared_ptr<const Dataset>> datasets) {
  return std::make_shared<detail::Zipped>(datasets);
}

}  // namespace hodcart
