// It uses every library.

#include <ATen/ops/ones.h>
#include <unistd.h>

#include <fstream>
#include <hodcart/files.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/loader.hpp>
#include <hodcart/tokens.hpp>
#include <iostream>
#ifdef WITH_asio
#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>
#include <hodcart/asio.hpp>
#endif
#ifdef WITH_tables
#include <hodcart/tables.hpp>
#endif
#ifdef WITH_vision
#include <hodcart/vision.hpp>
#endif

int main() {
  hodcart::Pool pool(2);
#ifdef WITH_asio
  boost::asio::post(hodcart::executor(pool), boost::asio::use_future).get();
#endif
#ifdef WITH_tables
  std::ofstream("table.csv") << "x\n1\n2\n";
  if (hodcart::table_files({"table.csv"})->size() != 2) return 1;
#endif
#ifdef WITH_vision
  std::ofstream("a.pgm") << "P2 1 1 255 255\n";
  if (hodcart::example(*hodcart::image_files({"a.pgm"}, {3}), 0)["label"]
          .as<at::Tensor>()
          .item<int>() != 3)
    return 1;
#endif
  std::ofstream("tokens.bin") << "a.bc.";
  if (hodcart::token_files({"tokens.bin"}, {.dtype = at::kByte, .separator = '.'})->size() != 2)
    return 1;

  const at::Tensor x = at::ones({5, 2});
  pool.submit([x] { x.add_(1); }).get();
  const std::string name = "user-" + std::to_string(getpid());
  const hodcart::Inbox inbox(name);
  hodcart::Outbox(name).send(hodcart::Dict{{"x", x}});
  const auto columns =
      hodcart::deserialize(hodcart::serialize(inbox.receive().value())).as<hodcart::Dict>();
  double sum = 0;
  for (const hodcart::Batch& batch : hodcart::Loader(hodcart::tensor_dataset(columns)).epoch(0)) {
    sum += batch["x"].sum().item<double>();
  }
  std::cout << "the sum is " << sum << '\n';
}
