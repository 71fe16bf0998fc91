#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <csignal>
#include <hodcart/detail/descriptor.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/vision.hpp>
#include <thread>

#include "trial.hpp"

namespace bench {
namespace {

using hodcart::detail::Descriptor;

sockaddr_in loopback(std::int64_t port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

/// Holds each request back for 30 ms, and passes its answer on at 80 MB a second.
void relay(const Descriptor& client, std::int64_t port) {
  using namespace std::chrono_literals;
  const Descriptor server(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address = loopback(port);
  std::array<int, 2> ends{};
  if (connect(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      pipe(ends.data()) != 0)
    return;
  const Descriptor out(ends[0]);
  const Descriptor in(ends[1]);
  constexpr int part = 256 << 10;
  constexpr int on = 1;
  fcntl(in.get(), F_SETPIPE_SZ, part);
  setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  auto due = std::chrono::steady_clock::now();
  for (std::array<pollfd, 2> both{{{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
       poll(both.data(), 2, -1) > 0;) {
    const bool is_request = both[0].revents != 0;
    ssize_t left = splice(both[is_request ? 0 : 1].fd, nullptr, in.get(), nullptr, part, 0);
    if (left <= 0) return;
    due = is_request ? std::chrono::steady_clock::now() + 30ms : due + left * 25ns / 2;
    std::this_thread::sleep_until(due);
    while (left > 0) {
      const ssize_t sent =
          splice(out.get(), nullptr, both[is_request ? 1 : 0].fd, nullptr, left, 0);
      if (sent <= 0) return;
      left -= sent;
    }
  }
}

/// Starts a proxy before a port of this machine, and gives its own.
Measurements far_away(const Request& request) {
  std::signal(SIGPIPE, SIG_IGN);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  require(bind(listener, generic, size) == 0 && listen(listener, 1024) == 0 &&
              getsockname(listener, generic, &size) == 0,
          "the proxy listens");
  std::thread([listener, port = request.number("port")] {
    while (true) std::thread(relay, Descriptor(accept(listener, nullptr, nullptr)), port).detach();
  }).detach();
  return {{"port", ntohs(address.sin_port)}};
}

std::shared_ptr<hodcart::Dataset> sharded_photos(const Request& request) {
  return std::make_shared<hodcart::ImageShards>(
      std::vector<std::filesystem::path>{request.text("data")},
      hodcart::ImageOptions{.crop = hodcart::Crop::random_resized,
                            .flip = true,
                            .mean = {0.485, 0.456, 0.406},
                            .std = {0.229, 0.224, 0.225}},
      hodcart::ImageShardOptions{.shards = {.index = request.text("index")}});
}

Measurements index_shards(const Request& request) {
  setenv("HODCART_CACHE", request.text("cache").c_str(), 1);
  return {{"rows", sharded_photos(request)->size()}};
}

/// From opening to the end of one epoch.
Measurements remote_epoch(const Request& request) {
  setenv("HODCART_CACHE", request.text("cache").c_str(), 1);
  if (request.contender() == "hodcart") std::filesystem::remove_all(request.text("cache"));
  const bool has_photos = request.text("work") == "photos";
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const hodcart::Loader loader(
      has_photos ? sharded_photos(request)
                 : hodcart::table_files({request.text("data") + "/*.parquet"}),
      {.batch_size = 64,
       .order = has_photos ? hodcart::Order::shuffled : hodcart::Order::streamed,
       .workers = 2});
  double rows = 0;
  double first = 0;
  for (const hodcart::Batch& batch : loader.epoch(0)) {
    if (rows == 0) first = elapsed();
    rows += static_cast<double>(batch.size());
  }
  return {{"rate", rows / elapsed()}, {"first", 1e3 * first}, {"rows", rows}};
}

}  // namespace

Trials store_trials() {
  return {{"far_away", far_away}, {"index_shards", index_shards}, {"remote_epoch", remote_epoch}};
}

}  // namespace bench
