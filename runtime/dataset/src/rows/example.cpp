#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <hodcart/datasets.hpp>
#include <hodcart/detail/example_reader.hpp>
#include <hodcart/detail/token_view.hpp>

namespace hodcart {
namespace detail {
namespace {

[[noreturn]] void refuse_reading(const Field& field, std::string_view as) {
  fail("field ", describe(field), " is not ", as);
}

}  // namespace

ExampleReader::ExampleReader(const Dataset& dataset, FillContext& context, std::int64_t epoch)
    : dataset_(dataset),
      epoch_(epoch),
      key_(example_key(context.seed, epoch, dataset.size())),
      no_fields_({}),
      cursor_(no_fields_, {}, context),
      outer_(cursor_.point_at(0, nullptr, 0, epoch, Random(0))) {}

Row& ExampleReader::read(std::int64_t index, Routes routes) {
  Random random(key_.child(index));
  return RowAccess::read(outer_, {dataset_, index, epoch_}, routes, random);
}

bool ExampleReader::test(std::int64_t index, c10::function_ref<bool(const Example&)> predicate,
                         bool reads_all) {
  if (asked_for_.empty()) asked_for_.assign(dataset_.fields().size(), unwanted);
  Row& row = read(index, reads_all ? Routes() : asked_for_);
  const bool result = predicate(RowAccess::example(row, Random(key_.child(index))));
  for (std::size_t i = 0; i < asked_for_.size(); ++i) {
    if (row.wants(i)) asked_for_[i] = aside;
  }
  return result;
}

Dict example_in(FillContext& context, const Dataset& dataset, std::int64_t index,
                std::int64_t epoch) {
  if (epoch < 0) fail("an epoch cannot be negative, but it is ", epoch);
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  ExampleReader reader(dataset, context, epoch);
  return RowAccess::tensors(reader.read(index));
}

}  // namespace detail

using detail::load_at;

std::int64_t Example::integer_at(std::size_t field) const {
  const detail::RowField& own = filled(field);
  if (own.count != 1 || !at::isIntegralType(own.dtype, /*includeBool=*/true) ||
      row_.cursor_.schema()[field].is_text()) {
    detail::refuse_reading(row_.cursor_.schema()[field], "one whole number");
  }
  std::int64_t number = 0;
  detail::TokenView{own.data, own.dtype == at::kBool ? at::kByte : own.dtype}.widen(1, &number);
  if (own.dtype == at::kUInt64 && number < 0) {
    detail::fail("field ", detail::quote(row_.names_[field]), " holds a number beyond int64");
  }
  return number;
}

double Example::number_at(std::size_t field) const {
  const detail::RowField& own = filled(field);
  if (own.count != 1 || at::isComplexType(own.dtype) || row_.cursor_.schema()[field].is_text()) {
    detail::refuse_reading(row_.cursor_.schema()[field], "one real number");
  }
  if (own.dtype == at::kFloat) return load_at<float>(own.data, 0);
  if (own.dtype == at::kDouble) return load_at<double>(own.data, 0);
  if (own.dtype == at::kHalf) return *static_cast<const at::Half*>(own.data);
  if (own.dtype == at::kBFloat16) return *static_cast<const at::BFloat16*>(own.data);
  if (own.dtype == at::kUInt64) return static_cast<double>(load_at<std::uint64_t>(own.data, 0));
  if (at::isFloatingType(own.dtype)) return row_.tensor(field).item<double>();
  return static_cast<double>(integer_at(field));
}

std::string_view Example::text_at(std::size_t field) const {
  const detail::RowField& own = filled(field);
  const Field& spec = row_.cursor_.schema()[field];
  if (own.dtype != at::kByte || spec.shape.size() != 1 || spec.is_text_list) {
    detail::refuse_reading(spec, "one text");
  }
  return {static_cast<const char*>(own.data), own.count};
}

Texts Example::texts(std::string_view field) const {
  const std::size_t index = row_.find(field);
  const Field& spec = row_.cursor_.schema()[index];
  if (!spec.is_text_list) detail::refuse_reading(spec, "a list of text");
  const detail::RowField& own = filled(index);
  return Texts({static_cast<const char*>(own.data), own.count});
}

at::IntArrayRef Example::sizes(std::string_view field) const {
  const std::size_t index = row_.find(field);
  static_cast<void>(filled(index));
  return detail::RowAccess::sizes(row_, index);
}

at::Tensor Example::tensor(std::string_view field) const {
  const std::size_t index = row_.find(field);
  static_cast<void>(filled(index));
  return row_.tensor(index);
}

// Each further reading has memory of its own, so the views that were given out stay valid.
void Example::read_late(std::size_t field) const {
  Random random = first_random_;
  std::vector<detail::Route> routes(row_.fields_.size(), detail::unwanted);
  routes[field] = detail::aside;
  last_read_ = &detail::RowAccess::read(*last_read_, {*row_.dataset_, row_.index_, row_.epoch_},
                                        routes, random);
  row_.fields_[field] = last_read_->fields_[field];
}

Dict example(const Dataset& dataset, std::int64_t index, std::int64_t epoch) {
  detail::FillContext context(0);
  return detail::example_in(context, dataset, index, epoch);
}

}  // namespace hodcart
