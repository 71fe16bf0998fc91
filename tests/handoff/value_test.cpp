#include <hodcart/handoff.hpp>

#include "support/testing.hpp"

using namespace hodcart;
using Kind = Value::Kind;

TEST_CASE("each C++ type gives the kind that the manual says") {
  CHECK(Value().is_none());
  CHECK(Value(true).kind() == Kind::boolean);
  CHECK(Value('a').kind() == Kind::integer);
  CHECK(Value(std::size_t{1}).kind() == Kind::integer);
  CHECK(Value(0).kind() == Kind::integer);
  CHECK(Value(1.F).kind() == Kind::real);
  CHECK(Value("text").kind() == Kind::string);
  CHECK(Value(Bytes{"b"}).kind() == Kind::bytes);
  CHECK(Value(at::ones({1}).storage()).kind() == Kind::storage);
  CHECK(Value(std::vector{1, 2})[1].as<int>() == 2);
  CHECK_ERROR(argument, "does not fit", Value(~std::uint64_t{0}));
}

TEST_CASE("reading the wrong kind, key or index says what is there") {
  const Value value = Dict{{"step", 300}, {"list", List{1.5}}};
  CHECK(value["step"].as<double>() == 300);
  CHECK_ERROR(argument, "expected a string, but the value is an integer",
              value["step"].as<std::string>());
  CHECK_ERROR(argument, "expected an integer, but the value is a real", value["list"][0].as<int>());
  CHECK_ERROR(argument, "300 does not fit in 8 unsigned bits", value["step"].as<std::uint8_t>());
  CHECK_ERROR(not_found, R"(no key "st\u001bep"; it has "step", "list")", value["st\033ep"]);
  CHECK_ERROR(argument, "index 1 is out of range for a List of size 1", value["list"][1]);
  CHECK_ERROR(argument, "cannot look up 0 in 300", value["step"][0]);
}

TEST_CASE("a Dict keeps insertion order, and 1 is the key 1.0") {
  Dict dict{{"b", 1}, {1, 2}, {Tuple{1, "x"}, 3}, {true, 4}};
  dict.set(1.0, 5);
  dict.set("b", 6);
  std::vector<int> values;
  for (const auto& [key, value] : dict) values.push_back(value.as<int>());
  CHECK(values == std::vector{6, 5, 3, 4});
  CHECK(dict[Tuple{1.0, "x"}].as<int>() == 3);
  CHECK(dict.erase(1));
  CHECK_FALSE(dict.erase(1));
  CHECK_FALSE(dict.contains(1.5));
  CHECK(dict.size() == 3);
}

TEST_CASE("a Value of any kind replaces one of any other, and leaves none behind") {
  const at::Tensor tensor = at::ones({1});
  {
    const List kinds{
        Value(),          true,        -7, 0.5, "short", std::string(99, 'x'), Bytes{"b"}, tensor,
        tensor.storage(), List{tensor}};
    for (const Value& first : kinds) {
      for (const Value& second : kinds) {
        Value target = first;
        Value source = second;
        target = std::move(source);
        CHECK(source.is_none());  // NOLINT(*use-after-move, clang-analyzer-cplusplus.Move)
        CHECK(target.kind() == second.kind());
        CHECK(Dict{{second, 1}}.contains(target));
      }
    }
    Value outer = List{List{tensor}};
    outer = outer[0];
    CHECK(outer[0].as<at::Tensor>().is_same(tensor));
  }
  CHECK(tensor.use_count() == 1);
  CHECK(tensor.storage().use_count() == 1);
}

TEST_CASE("copying a Value aliases its container") {
  List list{1, 3};
  const Value alias = list;
  list.insert(1, 2);
  list.erase(0);
  list.set(1, 4);
  CHECK(alias[0].as<int>() == 2);
  CHECK(alias[1].as<int>() == 4);
}

TEST_CASE("an Object is its name, arguments and state") {
  const Value object = Object("argparse.Namespace", Tuple{7}, Dict{{"lr", 0.5}});
  CHECK(object.as<Object>().class_name() == "argparse.Namespace");
  CHECK(object.as<Object>().args()[0].as<int>() == 7);
  CHECK(object["lr"].as<double>() == 0.5);
}
