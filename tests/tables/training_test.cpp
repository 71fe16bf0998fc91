#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>
#include <torch/optim.h>

#include <hodcart/tables.hpp>

#include "loader/examples.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

constexpr int class_count = 64;
constexpr int width = 8;

/// A block for each class, whose examples are its centre and some noise.
std::shared_ptr<Dataset> sorted_table(const Folder& folder) {
  Random random(1);
  std::vector<std::filesystem::path> files;
  std::vector<std::string> names{"y"};
  for (int i = 0; i < width; ++i) names.push_back("x" + std::to_string(i));
  for (int label = 0; label < class_count; ++label) {
    std::array<double, width> centre{};
    for (double& x : centre) x = random.normal();
    std::string text;
    for (int row = 0; row < 256; ++row) {
      text += std::to_string(label);
      for (const double x : centre) text.append(",").append(std::to_string(random.normal(x, 0.4)));
      text += '\n';
    }
    files.push_back(folder.write(std::to_string(label) + ".csv", text));
  }
  return table_files(files, {.columns = {"y"},
                             .stack = {{"x", {names.begin() + 1, names.end()}}},
                             .dtypes = {{"x", at::kFloat}},
                             .names = names});
}

/// Each step takes the batches of all ranks, as averaging their gradients would.
double accuracy_after_an_epoch(const std::shared_ptr<Dataset>& table,
                               const std::shared_ptr<Dataset>& data, Order order, int world) {
  const at::Tensor weight = at::zeros({class_count, width}).requires_grad_();
  const at::Tensor bias = at::zeros({class_count}).requires_grad_();
  torch::optim::SGD sgd({weight, bias}, torch::optim::SGDOptions(0.5).momentum(0.9));
  Value position;
  const auto batches =
      on_ranks(world, data, {.batch_size = 128 / world, .order = order, .workers = 0}, 0, position);
  for (std::size_t i = 0; i < batches.size(); ++i) {
    (at::cross_entropy_loss(at::linear(batches[i]["x"], weight, bias), batches[i]["y"]) / world)
        .backward();
    if ((i + 1) % world != 0) continue;
    sgd.step();
    sgd.zero_grad();
  }
  const Batch all = Loader(table, {.batch_size = table->size()}).batch(0, 0);
  return total(at::linear(all["x"], weight, bias).argmax(1).eq(all["y"])) /
         static_cast<double>(table->size());
}

}  // namespace

TEST_CASE("a table that is sorted by label trains as well streamed, or in a mix, as shuffled") {
  const Folder folder;
  const auto table = sorted_table(folder);
  const double shuffled = accuracy_after_an_epoch(table, table, Order::shuffled, 1);
  CHECK(shuffled > 0.9);
  for (const int world : {1, 16}) {
    CHECK(accuracy_after_an_epoch(table, table, Order::streamed, world) > shuffled - 0.01);
    CHECK(accuracy_after_an_epoch(table, mix({{table}}), Order::shuffled, world) > shuffled - 0.01);
  }
}
