#include <fmt/format.h>

#include <atomic>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

std::uint64_t new_dataset_id() noexcept {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

constinit thread_local int requests_for_names = 0;

template <class Numbers>
std::string digest_text(const Numbers& numbers) {
  std::uint64_t digest = 0;
  for (const auto number : numbers) {
    digest = mix(digest + StreamKey::golden +
                 static_cast<std::make_unsigned_t<std::decay_t<decltype(number)>>>(number));
  }
  return fmt::format("{:016x}", digest);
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

void check_index(std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) fail("there is no example ", index, " in a dataset of ", size);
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
    fail("a dataset had ", size, " examples when ", function, " took it, but now has ", now,
         "; call ", function, " again");
  }
}

std::string digest_of(std::string_view bytes) { return digest_text(bytes); }
std::string digest_of(std::span<const std::int64_t> numbers) { return digest_text(numbers); }

FingerprintsByName::FingerprintsByName() noexcept { ++requests_for_names; }
FingerprintsByName::~FingerprintsByName() { --requests_for_names; }

const std::string& FileFingerprint::text() const {
  return requests_for_names > 0 ? by_name : by_content;
}

std::string fingerprint_or_size(const Dataset& dataset) {
  constexpr std::size_t longest = 120;
  const std::string own = dataset.fingerprint();
  if (own.empty()) return concat(dataset.size(), " examples");
  return own.size() > longest ? digest_of(own) : own;
}

}  // namespace detail

std::int64_t Dataset::length(std::int64_t /*index*/, std::int64_t /*epoch*/) const {
  detail::fail("this dataset has no lengths; give it some with hodcart::with_lengths");
}

Dict Dataset::make_batch(std::span<const std::int64_t> /*indices*/) const {
  detail::fail("this dataset does not make whole batches; use a Loader");
}

}  // namespace hodcart
