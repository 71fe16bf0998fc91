#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/live_batches.hpp>
#include <numeric>

#include "batch_memory.hpp"

namespace hodcart {
namespace detail {
namespace {

// The dtypes that numbers usually have. A tensor would take ten times as long to make.
bool write_number(Row& row, std::size_t index, const Field& field, const Value& value) {
  const Value::Kind kind = value.kind();
  if (!field.shape.empty()) return false;
  if (field.dtype == at::kLong && kind == Value::Kind::integer) {
    row.span<std::int64_t>(index)[0] = value.as<std::int64_t>();
  } else if (field.dtype == at::kFloat &&
             (kind == Value::Kind::integer || kind == Value::Kind::real)) {
    row.span<float>(index)[0] = value.as<float>();
  } else if (field.dtype == at::kBool && kind == Value::Kind::boolean) {
    row.span<bool>(index)[0] = value.as<bool>();
  } else {
    return false;
  }
  return true;
}

at::Tensor tensor_of_number(const Field& field, const Value& value) {
  const Value::Kind kind = value.kind();
  if (kind == Value::Kind::boolean && field.dtype == at::kBool) {
    return at::scalar_tensor(value.as<bool>(), field.dtype);
  }
  if (at::isFloatingType(field.dtype) &&
      (kind == Value::Kind::integer || kind == Value::Kind::real)) {
    return at::scalar_tensor(value.as<double>(), at::kDouble).to(field.dtype);
  }
  if (kind == Value::Kind::integer) {
    at::Tensor tensor = at::scalar_tensor(value.as<std::int64_t>(), at::kLong).to(field.dtype);
    if (tensor.item<std::int64_t>() == value.as<std::int64_t>()) return tensor;
  }
  fail("field ", describe(field), " cannot take ", describe(value));
}

void write_field(Row& row, std::size_t index, const Field& field, const Dict& example) {
  const std::optional<Value> value = example.get(field.name);
  if (!value) fail("it lacks field ", quote(field.name));
  if (value->kind() == Value::Kind::tensor) {
    const at::Tensor& tensor = held_tensor(*value);
    if (tensor.defined() && tensor.layout() == at::kStrided)
      return RowAccess::write(row, index, tensor);
  }
  if (!write_number(row, index, field, *value))
    RowAccess::write(row, index, tensor_of_number(field, *value));
}

}  // namespace

/// Copies each example into its batch as it arrives.
class Collector {
 public:
  Collector(const Channel<Dict>& examples, std::vector<Field> fields,
            const LiveBatchOptions& options)
      : examples_(examples),
        options_(options),
        memory_(std::move(fields), options.batch_size, 4, 0) {}

  std::optional<Batch> next() {
    const c10::InferenceMode ordinary_tensors(false);
    const c10::NoGradGuard no_grad;
    if (!cursor_) {
      rows_ = memory_.take(options_.batch_size);
      cursor_.emplace(memory_.schema(), rows_, context_, memory_.chunks());
    }
    while (std::ssize(indices_) < options_.batch_size) {
      const std::optional<Dict> example =
          indices_.empty() || deadline_ == never
              ? examples_.receive()
              : examples_.receive_for(deadline_ - std::chrono::steady_clock::now());
      if (!example) break;
      if (indices_.empty()) deadline_ = deadline_after(options_.max_wait);
      add(*example);
    }
    if (indices_.empty()) return std::nullopt;

    const auto batch = std::make_shared<BatchData>();
    std::vector<std::int64_t> unused(options_.batch_size - std::ssize(indices_));
    std::iota(unused.begin(), unused.end(), std::ssize(indices_));
    batch->indices = std::exchange(indices_, {});
    batch->indices.resize(options_.batch_size);
    const auto start_anew = c10::make_scope_exit([&] { cursor_.reset(); });
    memory_.stack(rows_, unused, *batch);
    return Batch(batch);
  }

 private:
  void add(const Dict& example) {
    const std::int64_t index = received_++;
    Row& row = cursor_->point_at(std::ssize(indices_), nullptr, index, 0, Random(0));
    try {
      for (std::size_t i = 0; i < memory_.schema().size(); ++i) {
        write_field(row, i, memory_.schema()[i], example);
      }
      cursor_->finish(std::ssize(indices_));
    } catch (const Error& error) {
      fail("example ", index, " from the channel does not fit: ", error.what());
    }
    indices_.push_back(index);
  }

  Channel<Dict> examples_;
  LiveBatchOptions options_;
  BatchMemory memory_;
  std::int64_t received_ = 0;
  // The batch in the making, which outlasts an error.
  std::vector<FieldMemory> rows_;
  FillContext context_{0};
  std::optional<RowCursor> cursor_;
  std::vector<std::int64_t> indices_;
  Instant deadline_ = never;
};

}  // namespace detail

LiveBatches::LiveBatches(const Channel<Dict>& examples, std::vector<Field> fields,
                         const LiveBatchOptions& options) {
  if (options.batch_size < 1)
    detail::fail("batch_size must be at least 1, but it is ", options.batch_size);
  collector_ = std::make_shared<detail::Collector>(examples, std::move(fields), options);
}

LiveBatches::iterator LiveBatches::begin() const {
  iterator first;
  first.collector_ = collector_;
  return ++first;
}

LiveBatches::iterator& LiveBatches::iterator::operator++() {
  batch_.reset();
  batch_ = collector_->next();
  return *this;
}

}  // namespace hodcart
