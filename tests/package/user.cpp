#include <ATen/ops/ones.h>

#include <hodcart/files.hpp>
#include <hodcart/loader.hpp>
#include <iostream>
#ifdef WITH_TABLES
#include <fstream>
#include <hodcart/tables.hpp>
#endif
#ifdef WITH_VISION
#include <hodcart/vision.hpp>
#endif

int main() {
#ifdef WITH_VISION
  if (hodcart::image_files({"a.jpg"}, {0})->size() != 1) return 1;
#endif
#ifdef WITH_TABLES
  std::ofstream("table.csv") << "x\n1\n2\n";
  if (hodcart::table_files({"table.csv"})->size() != 2) return 1;
#endif
  const at::Tensor x = at::ones({5, 2});
  hodcart::Pool(2).submit([x] { x.add_(1); }).get();
  const auto columns =
      hodcart::deserialize(hodcart::serialize(hodcart::Dict{{"x", x}})).as<hodcart::Dict>();
  double sum = 0;
  for (const hodcart::Batch& batch : hodcart::Loader(hodcart::tensor_dataset(columns)).epoch(0)) {
    sum += batch["x"].sum().item<double>();
  }
  std::cout << "the sum is " << sum << '\n';
}
