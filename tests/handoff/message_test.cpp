#include <ATen/core/ivalue.h>
#include <c10/core/CPUAllocator.h>

#include <hodcart/handoff.hpp>

#include "support/testing.hpp"

using namespace hodcart;

namespace {

class Box {
 public:
  Box(at::Tensor corners, int label) : corners_(std::move(corners)), label_(label) {}
  [[nodiscard]] const at::Tensor& corners() const { return corners_; }
  [[nodiscard]] int label() const { return label_; }

 private:
  at::Tensor corners_;
  int label_;
};

enum class Colour { red, green };

struct Sample {
  std::string name;
  Colour colour;
  std::optional<at::Tensor> mask;
  std::vector<Box> boxes;
};

struct WithBase : Sample {
  int more;
};

template <class T>
T through(Handoff mode, const T& value) {
  return std::get<0>(unpack<T>(pack(mode, value)));
}

}  // namespace

template <>
struct hodcart::Codec<Box> {
  static auto encode(const Box& box) {
    if (box.label() == -1) throw std::runtime_error("cannot encode");
    return std::tuple(box.corners(), box.label());
  }
  static Box decode(std::tuple<at::Tensor, int> parts) {
    if (std::get<1>(parts) == -2) throw std::runtime_error("cannot decode");
    return {std::get<0>(parts), std::get<1>(parts)};
  }
};

TEST_CASE("writing retains a tensor and reading adopts it") {
  const at::Tensor x = at::ones({3});
  Message message = pack(Handoff::share, x, std::string("a"), 3);
  CHECK(x.use_count() == 2);
  {
    auto [y, text, number] = unpack<at::Tensor, std::string, int>(std::move(message));
    CHECK(y.is_same(x));
    CHECK(x.use_count() == 2);
    CHECK(text == "a");
    CHECK(number == 3);
  }
  CHECK(x.use_count() == 1);
}

TEST_CASE("every count returns when a message is unread or fails halfway") {
  const at::Tensor x = at::ones({3});
  const Handoff mode = EACH_HANDOFF;
  (void)pack(mode, x, std::vector{x, x}, Value(List{x}));
  CHECK(x.use_count() == 1);
  CHECK_THROWS(pack(mode, x, Box(x, -1), x));
  CHECK(x.use_count() == 1);
  CHECK_THROWS((unpack<at::Tensor, Box, at::Tensor>(pack(mode, x, Box(x, -2), x))));
  CHECK(x.use_count() == 1);
}

TEST_CASE("unpacking as other types names both and leaves the message") {
  Message message = pack(Handoff::share, 1, 2.0);
  // NOLINTBEGIN(bugprone-use-after-move): a failed unpack takes nothing.
  CHECK_ERROR(argument, "holds (int, double), but unpack asked for (int, float)",
              unpack<int, float>(std::move(message)));
  CHECK(unpack<int, double>(std::move(message)) == std::tuple(1, 2.0));
  CHECK_ERROR(argument, "already read", unpack<int, double>(std::move(message)));
  // NOLINTEND(bugprone-use-after-move)
}

TEST_CASE("tensors inside containers and aggregates follow the mode") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor x = at::ones({2});
  const auto follows = [&](const at::Tensor& y) {
    return y.equal(x) && y.is_same(x) == (mode == Handoff::share);
  };
  CHECK(follows(through(mode, std::vector{x})[0]));
  CHECK(follows(through(mode, std::array{x, x})[1]));
  CHECK(follows(through(mode, std::deque{x})[0]));
  CHECK(follows(through(mode, std::forward_list{x}).front()));
  CHECK(follows(through(mode, std::queue(std::deque{x})).front()));
  CHECK(follows(through(mode, std::map<std::string, at::Tensor>{{"w", x}}).at("w")));
  CHECK(follows(through(mode, std::unordered_map<int, at::Tensor>{{1, x}}).at(1)));
  CHECK(follows(through(mode, std::pair(1, x)).second));
  CHECK(follows(std::get<1>(through(mode, std::variant<int, at::Tensor>(x)))));
  CHECK(follows(through(mode, Box(x, 4)).corners()));
  CHECK(follows(through(mode, Value(Dict{{"w", Tuple{x}}}))["w"][0].as<at::Tensor>()));
  CHECK(follows(through(mode, c10::IValue(std::vector{x})).toTensorVector()[0]));

  const Sample sample = through(mode, Sample{"a", Colour::green, x, {Box(x, 7)}});
  CHECK(sample.name == "a");
  CHECK(sample.colour == Colour::green);
  CHECK(follows(*sample.mask));
  CHECK(sample.boxes.at(0).corners().is_same(*sample.mask));
  CHECK(sample.boxes.at(0).label() == 7);
}

TEST_CASE("plain values are snapshots in both modes") {
  const Handoff mode = EACH_HANDOFF;
  std::vector<int> numbers{1};
  List list{1};
  c10::List<std::int64_t> ivalues{1};
  Message message = pack(mode, numbers, list, c10::IValue(ivalues), std::filesystem::path("p"),
                         c10::GetCPUAllocator());
  numbers.push_back(2);
  list.push_back(2);
  ivalues.push_back(2);
  const auto [a, b, c, path, allocator] =
      unpack<std::vector<int>, List, c10::IValue, std::filesystem::path, c10::Allocator*>(
          std::move(message));
  CHECK(a.size() == 1);
  CHECK(b.size() == 1);
  CHECK(c.toIntList().size() == 1);
  CHECK(path == "p");
  CHECK(allocator == c10::GetCPUAllocator());
}

TEST_CASE("share and copy override the mode for one argument") {
  const at::Tensor x = at::ones({2});
  const auto [shared, copied] = unpack<at::Tensor, std::vector<at::Tensor>>(
      pack(EACH_HANDOFF, share(x), copy(std::vector{x})));
  CHECK(shared.is_same(x));
  CHECK_FALSE(copied[0].is_alias_of(x));
}

TEST_CASE("opaque types pass as they are, and refuse to be copied") {
  const auto pointer = std::make_shared<int>(1);
  int borrowed = 0;
  CHECK(through(Handoff::share, pointer) == pointer);
  CHECK(&through(Handoff::share, std::ref(borrowed)).get() == &borrowed);
  CHECK(*std::get<0>(
            unpack<std::unique_ptr<int>>(pack(Handoff::share, std::make_unique<int>(5)))) == 5);
  CHECK_ERROR(unsupported, "hodcart::Codec", pack(Handoff::copy, pointer));
  CHECK_ERROR(unsupported, "hodcart::share()", pack(Handoff::copy, std::vector{pointer}));
  CHECK_ERROR(unsupported, "WithBase", pack(Handoff::copy, WithBase{}));
  CHECK(std::get<0>(unpack<std::shared_ptr<int>>(pack(Handoff::copy, share(pointer)))) == pointer);
}

TEST_CASE("a copy of shared containers keeps identity and cycles") {
  const Hash hash;
  const Vec vec{hash};
  const AtomicCounter counter(3);
  hash.set("vec", vec);
  hash.set("counter", counter);
  CHECK(through(Handoff::share, hash).is(hash));

  const auto [hash2, counter2] = unpack<Hash, AtomicCounter>(pack(Handoff::copy, hash, counter));
  CHECK_FALSE(hash2.is(hash));
  CHECK(hash2["vec"][0].as<Hash>().is(hash2));
  CHECK(hash2["counter"].as<AtomicCounter>().is(counter2));
  CHECK(counter2.inc() == 3);
  CHECK(counter.get() == 3);
  hash.clear();
  hash2.clear();
}

TEST_CASE("nesting has a limit, and deep values are destroyed without recursion") {
  const auto nested = [](int depth) {
    Value value;
    for (int i = 0; i < depth; ++i) value = List{value};
    return value;
  };
  CHECK(through(Handoff::share, nested(2000)).kind() == Value::Kind::list);
  CHECK_ERROR(unsupported, "nested more than 2000", pack(Handoff::share, nested(2001)));
  CHECK_ERROR(unsupported, "nested more than 2000", pack(Handoff::copy, nested(300'000)));
}

TEST_CASE("the cycles of a message die with it, and its values share them") {
  const at::Tensor x = at::ones({1});
  List inner{x};
  Dict outer{{"inner", inner}};
  inner.push_back(Tuple{outer});
  inner.push_back(inner);
  {
    auto [first, second] =
        unpack<Value, Value>(pack(Handoff::share, Value(inner), Value(List{outer})));
    CHECK(first[1][0].as<Dict>().is(second[0].as<Dict>()));
    first = Value();
    CHECK(second[0]["inner"][2][0].as<at::Tensor>().is_same(x));

    const Hash hash;
    hash.set("cycle", outer);
    CHECK(hash["cycle"]["inner"][1][0]["inner"][0].as<at::Tensor>().is_same(x));
  }
  CHECK(x.use_count() == 2);
  inner.clear();
}
