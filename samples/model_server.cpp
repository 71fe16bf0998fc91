#include <boost/asio/signal_set.hpp>

#include "support/fashion.hpp"
#include "support/run.hpp"
#include "support/server.hpp"
#include "support/training.hpp"

int main(int argc, char** argv) {
  std::string folder;
  std::uint16_t port = 0;
  CLI::App app(
      "Serves the network that fashion_mnist trained, on loopback. support/server.hpp has the "
      "protocol.");
  app.add_option("CHECKPOINTS", folder, "The folder of its run")->required();
  app.add_option("--port", port, "By default, any free one");

  return samples::run(app, argc, argv, [&] {
    samples::Perceptron model;
    const std::optional<hodcart::Checkpoint> last = hodcart::Checkpoints(folder).latest();
    if (!last) throw hodcart::Error(folder + " has no checkpoint");
    hodcart::load_state_dict(model, last->state["model"]);
    const auto classify = [&](const at::Tensor& bytes) {
      return model.forward((bytes / 255.0 - samples::Fashion::mean) / samples::Fashion::deviation)
          .argmax(1);
    };

    boost::asio::io_context io;
    hodcart::Pool pool;
    const samples::ModelServer server(io, pool, classify, port);
    boost::asio::signal_set signals(io, SIGINT, SIGTERM);
    signals.async_wait([&](auto /*error*/, int /*signal*/) { io.stop(); });
    std::cout << "listening on " << server.endpoint() << '\n' << std::flush;
    io.run();
    pool.cancel();
    pool.terminate();
    std::cout << pool.stats();
    return 0;
  });
}
