#include <atomic>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

std::uint64_t new_dataset_id() noexcept {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

DatasetId::DatasetId() noexcept : value(new_dataset_id()) {}

// NOLINTNEXTLINE(cert-oop54-cpp, bugprone-unhandled-self-assignment): any new id will do.
DatasetId& DatasetId::operator=(const DatasetId& /*other*/) noexcept {
  value = new_dataset_id();
  return *this;
}

const Dataset& present(const std::shared_ptr<const Dataset>& dataset) {
  if (!dataset) fail("expected a dataset, but the pointer is null");
  return *dataset;
}

void refuse_index(std::int64_t index, std::int64_t size) {
  fail("there is no example ", index, " in a dataset of ", size);
}

void refuse_mix(const Dataset& dataset, std::string_view function) {
  if (dataset.changes_with_epoch()) {
    fail(function,
         " cannot take a mix, whose examples change with the epoch; apply it to each "
         "source, and mix last");
  }
}

void expect_size(const Dataset& dataset, std::int64_t size, std::string_view function) {
  if (const std::int64_t now = dataset.size(); now != size) {
    fail_changed("a dataset had ", size, " examples when ", function, " took it, but now has ", now,
                 "; call ", function, " again");
  }
}

}  // namespace detail

std::string Dataset::fingerprint() const { return detail::fingerprint_of_files(files()); }

void Dataset::add_provenance(detail::Provenance& provenance) const {
  provenance.add_user_code(typeid(*this));
  provenance.recipe.add(size(), fingerprint());
  for (const File& file : files()) provenance.add_file(file);
}

std::int64_t Dataset::length(std::int64_t /*index*/, std::int64_t /*epoch*/) const {
  detail::fail("this dataset has no lengths; give it some with hodcart::with_lengths");
}

Dict Dataset::make_batch(std::span<const std::int64_t> /*indices*/) const {
  detail::fail("this dataset does not make whole batches; use a Loader");
}

}  // namespace hodcart
