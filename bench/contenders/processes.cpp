#include <ATen/ops/ones.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <hodcart/files.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/pool.hpp>
#include <thread>

#include "round_trips.hpp"
#include "study.hpp"

namespace bench {
namespace {

using hodcart::Inbox;
using hodcart::Outbox;
using hodcart::Value;

/// A child process, which must have succeeded by the time that this is destroyed.
class Partner {
 public:
  explicit Partner(const std::function<void()>& body) : pid_(fork()) {
    require(pid_ >= 0, "a process can be made");
    if (pid_ > 0) return;
    body();
    _exit(0);
  }
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner() {
    int status = -1;
    if (waitpid(pid_, &status, 0) != pid_ || status != 0) std::abort();
  }

 private:
  pid_t pid_;
};

/// Queues to and from a partner, which answers each message until it gets none.
class Exchange {
 public:
  using Answer = std::function<std::optional<Value>(const Value&)>;

  explicit Exchange(const Answer& answer)
      : partner_([&] {
          const Inbox questions(name_ + "-there");
          const Outbox answers(name_);
          for (Value got; !(got = *questions.receive()).is_none(); got = Value()) {
            if (const std::optional<Value> reply = answer(got)) answers.send(*reply);
          }
        }) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() { send(Value()); }

  void send(const Value& value) const { outbox_.send(value); }
  [[nodiscard]] Value receive() const { return *inbox_.receive(); }

 private:
  const std::string name_ = "bench-" + std::to_string(getpid());
  const Partner partner_;
  const Inbox inbox_{name_};
  const Outbox outbox_{name_ + "-there"};
};

std::uint8_t& last_byte(const at::Tensor& tensor) {
  return tensor.data_ptr<std::uint8_t>()[tensor.numel() - 1];
}

/// The times of as many calls as fit in `seconds`, after some that are not timed.
Measurements trips(double seconds, const std::function<void()>& trip) {
  for (int i = 0; i < 3; ++i) trip();
  std::vector<double> times;
  while (seconds > 0) seconds -= times.emplace_back(seconds_of(trip));
  return {{"median", 1e6 * percentile(times, 0.5)}};
}

Measurements shared_round_trip(const Request& request) {
  const Exchange exchange([](const Value& got) {
    ++last_byte(got.as<at::Tensor>());
    return got;
  });
  const at::Tensor tensor = hodcart::shared_empty({request.number("bytes")}, at::kByte);
  std::uint8_t expected = last_byte(tensor) = 0;
  return trips(0.1, [&] {
    exchange.send(tensor);
    ++expected;
    require(
        last_byte(exchange.receive().as<at::Tensor>()) == expected && last_byte(tensor) == expected,
        "both sides have one memory");
  });
}

Measurements private_stream(const Request& request) {
  const std::int64_t bytes = request.number("bytes");
  const std::int64_t count = request.number("tensors");
  std::vector<at::Tensor> tensors(count);
  const auto rate_of = [&](const std::function<void()>& stream) -> Measurements {
    for (at::Tensor& tensor : tensors) tensor = at::ones({bytes}, at::kByte);
    stream();
    return {{"rate", static_cast<double>(count) / seconds_of(stream)}};
  };
  if (request.contender() == "memcpy") {
    const at::Tensor place = at::ones({bytes}, at::kByte);
    return rate_of([&] {
      for (const at::Tensor& tensor : tensors) {
        last_byte(place) = 0;
        std::memcpy(place.data_ptr(), tensor.data_ptr(), bytes);
        require(last_byte(place) == 1, "the copy is whole");
      }
    });
  }
  const Exchange exchange(
      [sum = std::int64_t{0}](const Value& got) mutable -> std::optional<Value> {
        if (got.kind() != Value::Kind::tensor) return std::exchange(sum, 0);
        sum += last_byte(got.as<at::Tensor>());
        return std::nullopt;
      });
  return rate_of([&] {
    for (const at::Tensor& tensor : tensors) exchange.send(tensor);
    exchange.send(true);
    require(exchange.receive().as<std::int64_t>() == count, "every tensor arrives");
  });
}

Measurements idle_inbox(const Request& /*request*/) {
  const Exchange exchange([](const Value& got) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return got;
  });
  exchange.send(1);
  const double before = cpu_seconds();
  const double seconds =
      seconds_of([&] { require(exchange.receive().as<int>() == 1, "it wakes"); });
  return {{"percent", 100 * (cpu_seconds() - before) / seconds}};
}

/// Bytes with their length in front.
class Pipe {
 public:
  Pipe() {
    require(pipe(ends_.data()) == 0, "a pipe can be made");
    fcntl(ends_[1], F_SETPIPE_SZ, 1 << 20);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { std::ranges::for_each(ends_, close); }

  void send(std::string_view bytes) const {
    std::size_t size = bytes.size();
    const std::array<iovec, 2> parts{
        {{&size, sizeof(size)}, {const_cast<char*>(bytes.data()), size}}};
    require(std::cmp_equal(writev(ends_[1], parts.data(), parts.size()), sizeof(size) + size),
            "the pipe takes it all");
  }
  const std::string& receive() {
    std::size_t size = 0;
    read_all(&size, sizeof(size));
    buffer_.resize(size);
    read_all(buffer_.data(), size);
    return buffer_;
  }

 private:
  void read_all(void* into, std::size_t size) const {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count = read(ends_[0], static_cast<char*>(into) + done, size - done);
      require(count > 0, "the pipe stays open");
      done += count;
    }
  }

  std::array<int, 2> ends_{};
  std::string buffer_;
};

std::int64_t sum_of_last_bytes(const Value& tensors) {
  std::int64_t sum = 0;
  for (const Value& tensor : tensors.as<hodcart::List>()) sum += last_byte(tensor.as<at::Tensor>());
  return sum;
}

Measurements hand_across(const Request& request) {
  const std::string& way = request.contender();
  const std::int64_t count = request.number("tensors");
  const hodcart::cli::Pinning pinning;
  pinning.pin_to(1);  // The partner inherits it.
  const auto measure = [&](const std::function<std::int64_t(const Value&)>& ask) -> Measurements {
    pinning.pin_to(0);
    hodcart::List tensors;
    while (std::ssize(tensors) < count) {
      const at::Tensor tensor = at::ones({request.number("bytes")}, at::kByte);
      tensors.push_back(way == "shared memory" ? hodcart::to_shared(tensor) : tensor);
    }
    const auto trip = [&] { require(ask(tensors) == count, "the reader sees the value"); };
    warm_for_copies(request);
    // The first trips make the shared memory that all later ones reuse.
    for (int i = 0; i < 2 && way != "bytes through a pipe"; ++i) trip();
    return {{"median", percentile(hodcart::cli::time_trips(0.008, trip), 0.5)}};
  };

  if (way == "pointer") {
    hodcart::Pool pool(1);
    return measure([&](const Value& value) {
      std::int64_t sum = 0;
      pool.addjob(hodcart::job(sum_of_last_bytes, value), [&](std::int64_t got) { sum = got; });
      pool.dojob();
      return sum;
    });
  }
  if (way != "bytes through a pipe") {
    const Exchange exchange(sum_of_last_bytes);
    return measure([&](const Value& value) {
      exchange.send(value);
      return exchange.receive().as<std::int64_t>();
    });
  }
  Pipe there;
  Pipe back;
  const Partner partner([&] {
    for (std::string_view bytes; !(bytes = there.receive()).empty();) {
      back.send(std::to_string(sum_of_last_bytes(hodcart::deserialize(bytes))));
    }
  });
  Measurements measured = measure([&](const Value& value) {
    there.send(hodcart::serialize(value));
    return std::stoll(back.receive());
  });
  there.send({});
  return measured;
}

}  // namespace

Trials process_trials() {
  return {{"shared_round_trip", shared_round_trip},
          {"private_stream", private_stream},
          {"idle_inbox", idle_inbox},
          {"hand_across", hand_across}};
}

}  // namespace bench
