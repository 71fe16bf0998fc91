#include "epochs.hpp"
#include "support/fashion.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using samples::Fashion;
namespace data = torch::data;

constexpr int batch_size = 128;

std::shared_ptr<Fashion> fashion(const Request& request) {
  static const auto loaded =
      std::make_shared<Fashion>(request.text("data"), Fashion::Part::training);
  return loaded;
}

hodcart::Loader fashion_loader(const Request& request) {
  return hodcart::Loader(
      fashion(request),
      {.batch_size = batch_size, .order = hodcart::Order::shuffled, .workers = 2});
}

class IdiomaticFashion : public data::datasets::Dataset<IdiomaticFashion> {
 public:
  explicit IdiomaticFashion(Fashion& source)
      : images_(at::from_blob(source.images.data(),
                              {source.size(), 1, Fashion::side, Fashion::side}, at::kByte)),
        labels_(at::from_blob(source.labels.data(), {source.size()}, at::kByte).to(at::kLong)) {}

  [[nodiscard]] std::optional<std::size_t> size() const override { return labels_.numel(); }
  data::Example<> get(std::size_t index) override {
    const at::Tensor image = images_[index].to(at::kFloat).div_(255);
    return {thread_random().bernoulli() ? image.flip(2) : image, labels_[index]};
  }

 private:
  at::Tensor images_;
  at::Tensor labels_;
};

/// The same functions that hodcart calls, in the same order, inside libtorch's loader.
class RawLoopFashion : public data::datasets::BatchDataset<RawLoopFashion, data::Example<>> {
 public:
  explicit RawLoopFashion(const Fashion& source) : source_(&source) {}

  [[nodiscard]] std::optional<std::size_t> size() const override { return source_->size(); }
  data::Example<> get_batch(at::ArrayRef<std::size_t> indices) override {
    const std::int64_t rows = std::ssize(indices);
    data::Example<> batch(at::empty({rows, 1, Fashion::side, Fashion::side}),
                          at::empty({rows}, at::kLong));
    auto* image = batch.data.data_ptr<float>();
    auto* label = batch.target.data_ptr<std::int64_t>();
    hodcart::Random& random = thread_random();
    for (std::int64_t row = 0, expected = 0; row < rows; ++row) {
      for (; expected < rows && expected <= row + 4; ++expected) source_->expect(indices[expected]);
      source_->write_image(indices[row], random.bernoulli(), image + row * Fashion::pixels);
      label[row] = source_->labels[indices[row]];
    }
    return batch;
  }

 private:
  const Fashion* source_;
};

Measurements fashion_epochs(const Request& request) {
  constexpr int fast_epochs = 20;
  if (request.contender() == "hodcart") return time_epochs(fashion_loader(request), 0, fast_epochs);
  if (request.contender() == "hodcart, zeroed, no hint") {
    const auto plain = hodcart::make_dataset(
        fashion(request)->size(), fashion(request)->fields(),
        [source = fashion(request)](hodcart::Row& row) {
          source->write_image(row.index(), row.random().bernoulli(), row.span<float>(0).data());
          row.span<std::int64_t>(1)[0] = source->labels[row.index()];
        });
    return time_epochs(
        hodcart::Loader(
            plain, {.batch_size = batch_size, .order = hodcart::Order::shuffled, .workers = 2}),
        0, fast_epochs);
  }
  if (request.contender() == "libtorch, raw loop") {
    return time_libtorch_epochs(*libtorch_loader(RawLoopFashion(*fashion(request)), batch_size),
                                fast_epochs);
  }
  return time_libtorch_epochs(
      *libtorch_loader(IdiomaticFashion(*fashion(request))
                           .map(data::transforms::Normalize<>(Fashion::mean, Fashion::deviation))
                           .map(data::transforms::Stack<>()),
                       batch_size),
      2);
}

Measurements table_rows(const Request& request) {
  constexpr std::int64_t rows = 1'000'000;
  constexpr std::int64_t epochs = 4;
  static const at::Tensor table = at::rand({rows, 40});
  const auto half = [](int i) {
    return hodcart::tensor_dataset({{"x", table.narrow(0, i * rows / 2, rows / 2)}});
  };
  std::shared_ptr<hodcart::Dataset> dataset = hodcart::tensor_dataset({{"x", table}});
  if (request.contender() == "through concat") dataset = hodcart::concat({half(0), half(1)});
  if (request.contender() == "through mix") dataset = hodcart::mix({{half(0), 1}, {half(1), 1}});
  const hodcart::Loader loader(
      dataset, {.batch_size = 4096, .order = hodcart::Order::shuffled, .workers = 2});
  double sum = 0;
  double batches = 0;
  const double seconds = seconds_of([&] {
    for (std::int64_t epoch = 0; epoch < epochs; ++epoch) {
      for (const hodcart::Batch& batch : loader.epoch(epoch)) {
        sum += batch[0].const_data_ptr<float>()[batch[0].numel() - 1];
        ++batches;
      }
    }
  });
  return {{"rate", rows * epochs / seconds}, {"mean_value", sum / batches}};
}

Measurements memory_growth(const Request& request) {
  const hodcart::Loader loader = fashion_loader(request);
  time_epochs(loader, 0, 2);
  const double before = resident_mib();
  time_epochs(loader, 2, 100);
  return {{"growth", std::max(resident_mib() - before, 0.0)}};
}

Measurements slow_trainer(const Request& request) {
  const hodcart::Loader loader = fashion_loader(request);
  for (int epoch = 0; epoch < 2; ++epoch) {
    for ([[maybe_unused]] const hodcart::Batch& batch : loader.epoch(epoch)) {
      const auto end = std::chrono::steady_clock::now() + request.number("step_microseconds") * 1us;
      while (std::chrono::steady_clock::now() < end) continue;
    }
  }
  return {{"percent", 100 * loader.stats().waiting}};
}

std::shared_ptr<hodcart::Dataset> indices(std::int64_t size) {
  return hodcart::make_dataset(size, {{"index", at::kLong, {}}}, [](hodcart::Row& row) {
    row.span<std::int64_t>(0)[0] = row.index();
  });
}

Measurements huge_start(const Request& /*request*/) {
  return {{"milliseconds",
           1e3 * seconds_of([] {
             const hodcart::Loader loader(
                 indices(10'000'000'000),
                 {.batch_size = batch_size, .order = hodcart::Order::shuffled, .workers = 2});
             require(loader.epoch(0).begin()->size() == batch_size, "the first batch is whole");
           })}};
}

// The loader has 256 rows for each worker, so that every number of them runs for as long.
Measurements sleeping_rows(const Request& request) {
  const std::int64_t workers = request.number("workers");
  const std::string& kind = request.text("extent");
  const auto extent = kind == "fixed"    ? hodcart::Extent::fixed
                      : kind == "padded" ? hodcart::Extent::padded
                                         : hodcart::Extent::ragged;
  const std::int64_t size = 256 * workers;
  const auto dataset = hodcart::make_dataset(
      size, {{"x", at::kFloat, {kind == "fixed" ? 64 : -1}, extent}}, [extent](hodcart::Row& row) {
        std::this_thread::sleep_for(1ms);
        if (extent != hodcart::Extent::fixed) row.resize(0, 1 + row.index() % 128);
        row.span<float>(0)[0] = 1;
      });
  std::int64_t sum = 0;
  const double seconds = seconds_of([&] {
    const hodcart::Loader loader(dataset, {.batch_size = 32, .workers = static_cast<int>(workers)});
    for (const hodcart::Batch& batch : loader.epoch(0)) {
      for (const std::int64_t index : batch.indices()) sum += index;
    }
  });
  require(sum == size * (size - 1) / 2, "every example comes once");
  return {{"rate", static_cast<double>(size) / seconds}};
}

}  // namespace

Trials loader_trials() {
  return {{"fashion_epochs", fashion_epochs}, {"table_rows", table_rows},
          {"memory_growth", memory_growth},   {"slow_trainer", slow_trainer},
          {"huge_start", huge_start},         {"sleeping_rows", sleeping_rows}};
}

}  // namespace bench
