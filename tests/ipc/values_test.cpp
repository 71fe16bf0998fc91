#include <ATen/ops/_nested_tensor_from_tensor_list.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/quantize_per_channel.h>
#include <ATen/ops/quantize_per_tensor.h>

#include <hodcart/detail/nodes.hpp>
#include <hodcart/files.hpp>
#include <hodcart/loader.hpp>

#include "ipc/processes.hpp"
#include "support/views.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// The value, as it arrives from another process.
Value passed(const Value& value) {
  const std::string name = new_name();
  const Inbox inbox(name);
  Child sender([&] { Outbox(name).send(value); });
  REQUIRE(sender.succeeds());
  return next_in(inbox);
}

/// Through a load, since the bytes also depend on who else holds a storage.
std::string as_saved(const Value& value) { return serialize(deserialize(serialize(value))); }

}  // namespace

TEST_CASE("whatever saves arrives as a value that saves to the same bytes") {
  const at::Tensor table = at::arange(12, at::kFloat).view({3, 4});
  const at::Tensor complex = table.to(at::kComplexFloat);
  const List twice{1, 2.5, "text"};
  Value parameter = table.clone().requires_grad_();
  hodcart::detail::mark_parameter(parameter, true);
  hodcart::detail::set_extras(parameter, Object("", {}, Dict{{"note", "kept"}}));
  Dict ordered{{"w", table.clone()}};
  hodcart::detail::ordered_dict_parts(ordered) = {true, Dict{{"_metadata", 1}}};
  const at::Tensor scales = at::ones({3}, at::kDouble);

  const std::vector<Value> values{
      Tuple{Value(), true, false, -7, std::int64_t{1} << 62, -0.0, "", Bytes{{'\xff', '\0'}}},
      Dict{{"one", twice}, {7, twice}, {Tuple{1, "key"}, Tuple()}},
      List{table, table, table.t()},
      List{table.slice(1, 1, 3), table.select(1, 2)},
      List{at::ones({}), at::ones({0, 3}), at::ones({1}).expand({5}), table.to(at::kBFloat16)},
      List{complex.conj(), complex._neg_view(), TypedStorage{table.storage(), at::kFloat}},
      List{at::eye(3).to_sparse(), at::eye(3).to_sparse_csr(), at::eye(4).to_sparse_bsc({2, 2})},
      at::quantize_per_tensor(table, 0.5, 1, at::kQInt8),
      at::quantize_per_channel(table, scales, scales.to(at::kLong), 0, at::kQUInt8),
      at::_nested_tensor_from_tensor_list({at::ones({2, 3}), table}),
      Object("nn.Linear", {3}, Dict{{"weight", parameter}, {"state", ordered}}),
      std::string(100'000, 'x'),
      std::vector<at::Tensor>(at::arange(600).view({300, 2}).unbind())};
  const Value got = passed(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    CAPTURE(i);
    CHECK((as_saved(got[i]) == as_saved(values[i])));
  }
  CHECK(got[2][0].as<at::Tensor>().is_same(got[2][1].as<at::Tensor>()));
  CHECK(is_shared(got[6][0].as<at::Tensor>()));
}

TEST_CASE("a message of any length arrives, on either side of a slot's size") {
  const std::string name = new_name();
  const Inbox inbox(name);
  Child sender([&] {
    const Outbox outbox(name);
    for (int length = 400; length < 600; ++length) {
      outbox.send(Tuple{std::string(length, 'x'), private_bytes(3, length)});
    }
  });
  for (int length = 400; length < 600; ++length) {
    const Value got = next_in(inbox);
    REQUIRE((got[0].as<std::string>() == std::string(length, 'x') && has_bytes(got[1], 3, length)));
  }
}

TEST_CASE("a copy has just what the message's views reach, and they still alias") {
  List sent;
  for (unsigned seed = 0; seed < 100; ++seed) sent.push_back(random_views(seed));
  const Value got = passed(sent);
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::vector<at::Tensor> copies;
    for (const Value& copy : got[seed].as<List>()) copies.push_back(copy.as<at::Tensor>());
    require_just_what_is_reached(random_views(seed), copies);
  }
}

TEST_CASE("a cycle arrives as a cycle, and dies with its last holder") {
  const Footprint before = Footprint::at_rest();
  {
    List list{at::ones({2})};
    const Tuple tuple{list};
    list.push_back(tuple);
    const Value got = passed(tuple);
    list.clear();
    CHECK(got[0][1].as<Tuple>().is(got.as<Tuple>()));
    CHECK(total(got[0][1][0][0].as<at::Tensor>()) == 2);
  }
  CHECK(before.comes_back());
}

TEST_CASE("what cannot travel is refused by name, and the outbox carries on") {
  const std::string name = new_name();
  const Inbox inbox(name);
  const Outbox outbox(name);
  CHECK_ERROR(unsupported, "\"a.1\" is a Hash",
              outbox.send(Dict{{"a", List{at::ones({2}), Hash()}}}));
  CHECK_ERROR(unsupported, "the value is a Vec", outbox.send(Vec()));
  CHECK_ERROR(unsupported, "is an AtomicCounter", outbox.send(copy(List{AtomicCounter(1)})));
  CHECK_ERROR(unsupported, "is on the device meta", outbox.send(at::ones({2}, at::kMeta)));
  CHECK_ERROR(unsupported, "\"x\" is not in shared memory",
              outbox.send(share(Dict{{"x", at::ones({2})}})));
  const at::Tensor cut_short = at::ones({8});
  cut_short.storage().set_nbytes(4);
  CHECK_ERROR(unsupported, "reaches past its storage", outbox.send(cut_short));

  Value deep = 1;
  for (int depth = 0; depth < 2000; ++depth) deep = List{deep};
  CHECK_ERROR(unsupported, "nested more than 2000", outbox.send(List{deep}));
  CHECK_FALSE(inbox.receive_for(0s));
  outbox.send(deep);
  CHECK(next_in(inbox).kind() == Value::Kind::list);
}

TEST_CASE("tensors are made in shared memory, or copied there") {
  const Footprint before = Footprint::at_rest();
  {
    const at::Tensor made = shared_empty({4, 5}, at::kLong);
    CHECK((made.sizes() == at::IntArrayRef{4, 5} && made.scalar_type() == at::kLong));
    CHECK((is_shared(made) && is_shared(made[1]) && is_shared(shared_empty({0}))));
    CHECK_FALSE((is_shared(made.clone()) || is_shared(at::Tensor())));
    CHECK(to_shared(made).is_same(made));

    const at::Tensor source = at::arange(6, at::kFloat).view({2, 3}).t().requires_grad_();
    const at::Tensor moved = to_shared(source);
    CHECK((is_shared(moved) && moved.equal(source) && moved.strides() == source.strides()));
    CHECK((moved.requires_grad() && moved.is_leaf() && !is_shared(source)));
    CHECK(is_shared(to_shared(at::eye(3).to_sparse())));

    CHECK_ERROR(argument, "shape [-1]", shared_empty({-1}));
    CHECK_ERROR(unsupported, "the most is", shared_empty({std::int64_t{1} << 50}));
    CHECK_ERROR(argument, "use to_shared", shared_empty({1}, at::kQInt8));
  }
  CHECK(Footprint::now() == before);
}

TEST_CASE("names, options and ends that are wrong are clear errors") {
  const std::string name = new_name();
  CHECK_ERROR(not_found, "did not appear within 20 ms", Outbox(name, {.connect_timeout = 20ms}));
  CHECK_ERROR(argument, "1 to 80 bytes", Inbox(""));
  CHECK_ERROR(argument, "1 to 80 bytes", Outbox(std::string(81, 'n')));
  CHECK_ERROR(argument, "capacity is from 1 to 1024", Outbox(name, {.capacity = 0}));
  Inbox inbox(name);
  CHECK_ERROR(argument, "is taken", Inbox(name));
  const Outbox outbox(name, {.connect_timeout = 0ms});

  Child child([&] {
    DEMAND(message_of([&] { inbox.receive(); }).find("before a fork") != std::string::npos);
    DEMAND(message_of([&] { outbox.send(1); }).find("before a fork") != std::string::npos);
    inbox = Inbox(new_name());
  });
  REQUIRE(child.succeeds());
  outbox.send(1);
  CHECK(next_in(inbox).as<int>() == 1);

  const Inbox moved = std::move(inbox);
  CHECK_ERROR(argument, "moved from", inbox.receive());  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("every tensor of a batch is made with the loader's allocator") {
  const std::vector<Field> fields{{"fixed", at::kFloat, {3}},
                                  {"padded", at::kLong, {-1}, Extent::padded},
                                  {"ragged", at::kByte, {-1}, Extent::ragged}};
  const auto examples = make_dataset(10, fields, [](Row& row) {
    row.tensor("fixed").fill_(row.index());
    row.resize("padded", {row.index()});
    row.tensor("padded").fill_(1);
    row.resize("ragged", {row.index() + 1});
    with_bytes(row.tensor("ragged"), row.index());
  });
  const Loader loader(examples, {.batch_size = 5,
                                 .workers = GENERATE(0, 2),
                                 .transform =
                                     [](Dict& tensors, Random& /*random*/) {
                                       tensors.set("twice", tensors["fixed"].as<at::Tensor>() * 2);
                                     },
                                 .allocator = shared_allocator()});
  int batches = 0;
  for (const Batch& batch : loader.epoch(0)) {
    const std::int64_t last = batch.indices().back();
    CHECK((is_shared(batch["fixed"]) && total(batch["fixed"][4]) == 3 * last));
    CHECK((is_shared(batch["twice"]) && total(batch["twice"][4]) == 6 * last));
    CHECK((is_shared(batch["padded"]) && total(batch["padded"][4]) == last));
    CHECK((is_shared(batch.lengths("padded")) && total(batch.lengths("padded")[4]) == last));
    CHECK(
        (is_shared(batch.list("ragged")[4]) && has_bytes(batch.list("ragged")[4], last + 1, last)));
    ++batches;
  }
  CHECK(batches == 2);
  CHECK_ERROR(argument, "cannot also have pin_memory",
              Loader(examples, {.pin_memory = true, .allocator = shared_allocator()}));
}
