#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_future.hpp>
#include <hodcart/asio.hpp>
#include <hodcart/channel.hpp>
#include <latch>
#if BOOST_VERSION >= 108600
#include "../samples/support/server.hpp"  // It needs cancel_after.
#endif

#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;
namespace asio = boost::asio;
using asio::ip::tcp;

namespace {

std::string outcome_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    return "done";
  } catch (const boost::system::system_error& failure) {
    return failure.code() == asio::error::operation_aborted ? "aborted" : failure.what();
  } catch (const std::exception& failure) {
    return failure.what();
  }
}

auto recording(asio::io_context& io, std::vector<std::string>& outcomes) {
  return asio::bind_executor(
      io, [&outcomes](const std::exception_ptr& error) { outcomes.push_back(outcome_of(error)); });
}

double add_one(const at::Tensor& tensor) { return testing::total(tensor.add_(1)); }

asio::awaitable<double> add_twice(Pool& pool, at::Tensor tensor) {
  co_await async_addjob(pool, job(add_one, tensor), asio::use_awaitable);
  co_return co_await async_addjob(pool, job(add_one, tensor), asio::deferred)(asio::use_awaitable);
}

asio::awaitable<void> fail_on(Pool& pool) {
  co_await async_addjob(pool, [] { throw std::out_of_range("mine"); }, asio::use_awaitable);
}

}  // namespace

TEST_CASE("a job completes a callback, a future or a coroutine, in the pool's mode") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor x = at::zeros({1});
  asio::io_context io;
  Pool pool({.workers = EACH_POOL_SIZE, .handoff = mode});

  int calls = 0;
  async_addjob(pool, job(add_one, x),
               asio::bind_executor(io, [&](const std::exception_ptr& error, double sum) {
                 CHECK(io.get_executor().running_in_this_thread());
                 CHECK(!error);
                 CHECK(sum == 1);
                 CHECK(x.use_count() == 1);
                 ++calls;
               }));
  CHECK(calls == 0);
  io.run();
  CHECK(calls == 1);

  auto twice = asio::co_spawn(io, add_twice(pool, x), asio::use_future);
  auto failed = asio::co_spawn(io, fail_on(pool), asio::use_future);
  io.restart();
  io.run();
  CHECK(twice.get() == (mode == Handoff::share ? 3 : 1));
  CHECK_THROWS_AS(failed.get(), std::out_of_range);
  CHECK(*async_addjob(
             pool, [] { return share(std::make_unique<int>(4)); }, asio::use_future)
             .get() == 4);
  CHECK_NOTHROW(pool.synchronize());
}

TEST_CASE("the io_context goes on, and stays alive, while a job is out") {
  testing::Gate gate;
  std::vector<std::string> outcomes;
  asio::io_context io;
  Pool pool({.workers = 1, .capacity = 1});
  for (int i = 0; i < 10; ++i) async_addjob(pool, [&] { gate.pass(); }, recording(io, outcomes));
  asio::post(io, [&] { gate.open(); });
  io.run();
  CHECK(outcomes == std::vector<std::string>(10, "done"));
}

TEST_CASE("cancellation aborts a job that has not started, and leaves a running one") {
  testing::Gate gate;
  const at::Tensor x = at::zeros({1});
  std::vector<std::string> outcomes;
  std::array<asio::cancellation_signal, 2> signals;
  asio::io_context io;
  Pool pool(1);
  async_addjob(
      pool, [&] { gate.pass(); },
      asio::bind_cancellation_slot(signals[0].slot(), recording(io, outcomes)));
  async_addjob(
      pool, [x] { x.add_(1); },
      asio::bind_cancellation_slot(signals[1].slot(), recording(io, outcomes)));
  async_addjob(pool, [x] { x.add_(1); }, recording(io, outcomes));
  CHECK(testing::eventually([&] { return gate.arrived() == 1; }));
  for (auto& signal : signals) signal.emit(asio::cancellation_type::total);
  io.run_one();
  CHECK(x.use_count() == 2);
  pool.cancel();
  gate.open();
  io.run();
  CHECK(outcomes == std::vector<std::string>{"aborted", "aborted", "done"});
  CHECK(testing::total(x) == 0);
  CHECK_FALSE(signals[0].slot().has_handler());
}

TEST_CASE("a pool that ends completes each outstanding operation with an error") {
  std::vector<std::string> outcomes;
  asio::io_context io;
  {
    Pool pool(1);
    for (int i = 0; i < 3; ++i) {
      async_addjob(
          pool, [] { testing::eventually(hodcart::detail::is_in_dying_pool); },
          recording(io, outcomes));
    }
  }
  Pool pool({.workers = 1, .handoff = Handoff::copy});
  async_addjob(pool, [&] { outcomes.clear(); }, recording(io, outcomes));
  pool.terminate();
  async_addjob(pool, [] {}, recording(io, outcomes));
  io.run();
  REQUIRE(outcomes.size() == 5);
  CHECK(std::ranges::count(outcomes, "aborted") == 3);
  testing::check_contains(outcomes[3], "capturing lambda");
  testing::check_contains(outcomes[4], "terminated");
}

TEST_CASE("the executor serves post, strands and coroutines") {
  static_assert(asio::execution::executor<Executor>);
  int count = 0;
  Pool pool({.workers = 4, .handoff = EACH_HANDOFF});
  Pool other(1);
  CHECK(executor(pool) == executor(pool));
  CHECK(executor(pool) != executor(other));

  const asio::any_io_executor erased = executor(pool);
  const auto strand = asio::make_strand(executor(pool));
  for (int i = 0; i < 2000; ++i) asio::post(erased, [&] { asio::post(strand, [&] { ++count; }); });
  pool.synchronize();
  CHECK(count == 2000);
  CHECK(asio::co_spawn(erased, add_twice(other, at::zeros({1})), asio::use_future).get() == 2);
  other.synchronize();
  asio::post(executor(pool), [] { throw std::logic_error("boom"); });
  CHECK_ERROR(argument, "boom", pool.synchronize());
  Pool without_workers(0);
  CHECK_ERROR(argument, "at least one worker", executor(without_workers));
}

TEST_CASE("a strand goes on after a cancel") {
  testing::Gate gate;
  std::vector<int> ran;
  Pool pool(1);
  const auto strand = asio::make_strand(executor(pool));
  pool.submit([&] { gate.pass(); });
  asio::post(strand, [&] { ran.push_back(1); });
  pool.cancel();
  asio::post(strand, [&] { ran.push_back(2); });
  gate.open();
  pool.synchronize();
  CHECK(ran == std::vector{1, 2});
}

#if BOOST_VERSION >= 108600
TEST_CASE("cancel_after drops a job that has not started, and asks a running one to stop") {
  std::vector<std::string> outcomes;
  const Channel<int> silent(1);
  asio::io_context io;
  Pool pool(1);
  async_addjob(pool, [&] { silent.receive(); }, asio::cancel_after(20ms, recording(io, outcomes)));
  async_addjob(pool, [&] { silent.receive(); }, asio::cancel_after(1ms, recording(io, outcomes)));
  io.run();
  CHECK(outcomes == std::vector<std::string>(2, "aborted"));
  CHECK(async_addjob(pool, [] { return 1; }, asio::cancel_after(1h, asio::use_future)).get() == 1);
}
#endif

TEST_CASE("a handler whose type is erased completes on its own executor") {
  int result = 0;
  asio::io_context io;
  Pool pool(1);
  asio::any_completion_handler<void(std::exception_ptr, int)> handler =
      asio::bind_executor(io, [&](const std::exception_ptr& /*error*/, int n) {
        result = io.get_executor().running_in_this_thread() ? n : -1;
      });
  async_addjob(pool, [] { return 7; }, std::move(handler));
  io.run();
  CHECK(result == 7);
}

TEST_CASE("a coroutine on a terminated pool is destroyed, not resumed") {
  testing::Gate gate;
  const auto held = std::make_shared<int>(0);
  Pool pool(1);
  Pool other(1);
  const auto wait_on_other = [&, held]() -> asio::awaitable<void> {
    co_await async_addjob(other, [&] { gate.pass(); }, asio::use_awaitable);
    ++*held;
  };
  asio::co_spawn(executor(pool), wait_on_other, asio::detached);
  pool.terminate();
  gate.open();
  other.terminate();
  CHECK(*held == 0);
  CHECK(held.use_count() == 2);
}

#if BOOST_VERSION >= 108600
TEST_CASE("the sample server answers 100 clients at once, and closes only the bad ones") {
  constexpr int clients = 100;
  const at::Tensor weights = at::ones({784});
  asio::io_context io;
  Pool pool(4);
  const samples::ModelServer server(
      io, pool, [&](const at::Tensor& bytes) { return bytes.to(at::kFloat).mv(weights) / 784; }, 0);
  const tcp::endpoint endpoint = server.endpoint();
  std::jthread serving([&] { io.run(); });

  std::latch all_connected(clients);
  std::atomic<int> right = 0;
  std::atomic<int> closed = 0;
  const auto converse = [&](int id) {
    asio::io_context own;
    tcp::socket socket(own);
    socket.connect(endpoint);
    all_connected.arrive_and_wait();
    const bool is_bad = id % 10 == 0;
    const std::array<std::uint32_t, 3> bad_counts{0, samples::ModelServer::most_pictures + 1, 3};
    for (int round = 0; round < (is_bad ? 1 : 3); ++round) {
      const boost::endian::big_uint32_buf_t count(is_bad ? bad_counts.at(id % 3) : 2);
      const std::string request = std::string(reinterpret_cast<const char*>(count.data()), 4) +
                                  std::string(2 * 784, static_cast<char>(id + round));
      boost::system::error_code error;
      asio::write(socket, asio::buffer(request), error);
      if (is_bad) shutdown(socket.native_handle(), SHUT_WR);
      std::string reply(2, '\0');
      asio::read(socket, asio::buffer(reply), error);
      if (error && is_bad) ++closed;
      if (!error && reply == std::string(2, static_cast<char>(id + round))) ++right;
    }
  };
  {
    std::vector<std::jthread> threads(clients);
    for (int id = 0; id < clients; ++id) threads[id] = std::jthread(converse, id);
  }
  io.stop();
  CHECK(right == 270);
  CHECK(closed == 10);
}
#endif
