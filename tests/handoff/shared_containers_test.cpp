#include <hodcart/handoff.hpp>

#include "support/testing.hpp"

using namespace hodcart;

namespace {

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

Value plus_one(const Value& old) { return old.is_none() ? 1 : old.as<int>() + 1; }

}  // namespace

TEST_CASE("a Hash gets, sets, erases and lists") {
  const at::Tensor x = at::ones({1});
  const Hash hash;
  hash.set(1, "blah");
  hash.set("w", x);
  CHECK(hash.get(1.0)->as<std::string>() == "blah");
  CHECK(hash.get("w")->as<at::Tensor>().is_same(x));
  CHECK(hash.erase(1));
  CHECK_FALSE(hash.get(1).has_value());
  CHECK(hash.items().at(0).first.as<std::string>() == "w");
  CHECK_ERROR(not_found, "no key 1", hash[1]);
  CHECK_ERROR(argument, "use a Tuple", hash.set(List{1}, 1));
  hash.clear();
  CHECK(x.use_count() == 1);
}

TEST_CASE("a List is snapshotted on its way in and out") {
  List list{1};
  const Hash hash;
  const Vec vec{list};
  hash.set(0, list);
  list.push_back(2);
  for (List snapshot : {hash[0].as<List>(), vec[0].as<List>()}) snapshot.push_back(3);
  CHECK(hash[0].as<List>().size() == 1);
  CHECK(vec[0].as<List>().size() == 1);
}

TEST_CASE("a Vec has holes, and inserts, removes, sorts and joins") {
  const Vec vec{3, 1.5};
  vec.set(3, 2);
  CHECK(vec.get(2).is_none());
  CHECK_ERROR(argument, "cannot compare", vec.sort());
  CHECK_ERROR(argument, "element 2 is none", vec.concat());
  CHECK(vec.remove(2).is_none());
  vec.insert(0, 10);
  vec.sort();
  CHECK(vec.concat(",") == "1.5,2,3,10");
  vec.sort([](const Value& a, const Value& b) { return a.as<double>() > b.as<double>(); });
  CHECK(vec.concat("-", 1, 3) == "3-2");
  vec.resize(1);
  CHECK(vec.pop_back()->as<int>() == 10);
  CHECK_FALSE(vec.pop_back().has_value());
  CHECK_ERROR(argument, "out of range", vec.get(0));
  CHECK_ERROR(argument, "negative", vec.set(-1, 0));
}

TEST_CASE("concurrent updates lose nothing") {
  const Hash hash;
  const Vec vec{0};
  const AtomicCounter counter;
  on_threads(4, [&](int thread) {
    for (int i = 0; i < 2000; ++i) {
      hash.update("count", plus_one);
      hash.set(thread * 2000 + i, "entry");
      (void)hash.get(i);
      vec.update(0, plus_one);
      vec.push_back(i);
      counter.inc();
      counter.update([](std::int64_t old) { return old + 2; });
    }
  });
  CHECK(hash["count"].as<int>() == 8000);
  CHECK(hash.size() == 8001);
  CHECK(vec[0].as<int>() == 8000);
  CHECK(vec.size() == 8001);
  CHECK(counter.get() == 24000);
}

TEST_CASE("an update that throws or writes changes nothing and does not hang") {
  const Hash hash;
  hash.set("a", 1);
  CHECK_ERROR(argument, "not write to it", hash.update("a", [&](Value old) {
    hash.set("b", hash["a"]);
    return old;
  }));
  CHECK(hash.size() == 1);
  CHECK(hash.update("a", plus_one).as<int>() == 2);
}

TEST_CASE("an update is of the key that it was given, even if its function changes that variable") {
  const Hash hash;
  Value key = 1;
  hash.update(key, [&](const Value& /*old*/) { return key = 2; });
  CHECK(hash[1].as<int>() == 2);
  CHECK(hash.size() == 1);
}

TEST_CASE("readers of a Hash see whole values, whether writes are rare or constant") {
  const int reads_per_write = GENERATE(1, 300);
  const Hash hash;
  hash.set("kept", std::string(100, 'a'));
  std::atomic<int> torn = 0;
  on_threads(4, [&](int thread) {
    for (int i = 0; i < 10'000; ++i) {
      const auto text = hash["kept"].as<std::string>();
      torn += text == std::string(100, text[0]) ? 0 : 1;
      if (i % reads_per_write != 0) continue;
      hash.set("kept", std::string(100, static_cast<char>('a' + thread)));
      hash.set(Tuple{thread, i}, i);  // The table grows, and moves its entries.
      if (i % 2 == 0) hash.erase(Tuple{thread, i - reads_per_write});
    }
  });
  CHECK(torn == 0);
  CHECK(hash.size() == hash.items().size());
}

TEST_CASE("the items and the copy of a Hash are those of one moment") {
  constexpr int keys = 40;
  const Hash hash;
  // It fills the keys in order, so at any moment those that are there are the first few.
  const std::jthread writer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); hash.clear()) {
      for (int key = 0; key < keys; ++key) hash.set(key, key);
    }
  });
  int gaps = 0;
  for (int look = 0; look < 500; ++look) {
    const auto items =
        look % 2 == 0 ? hash.items() : std::get<0>(unpack<Hash>(pack(Handoff::copy, hash))).items();
    for (const auto& [key, value] : items) gaps += key.as<std::size_t>() < items.size() ? 0 : 1;
  }
  CHECK(gaps == 0);
}

TEST_CASE("a value's destructor may use the Hash that let go of it") {
  const Hash hash;
  float element = 0;
  const auto note_release = [&](void* /*data*/) { hash.update("released", plus_one); };
  const auto fill = [&] { hash.set("x", at::from_blob(&element, {1}, note_release)); };
  fill();
  hash.set("x", 1);
  fill();
  hash.update("x", [](const Value& /*old*/) { return 1; });
  fill();
  hash.erase("x");
  CHECK(hash["released"].as<int>() == 3);
  fill();
  hash.clear();
  CHECK(hash["released"].as<int>() == 1);
}

TEST_CASE("a write to a snapshot that has no name throws, and any other write works") {
  const Hash hash;
  hash.set("losses", List{1});
  hash.set(
      "run",
      Dict{{"losses", List{1}}, {"pair", Tuple{List{}}}, {"model", Object("nn.Net", {}, Dict{})}});
  hash.set("inner", Hash());
  const Vec vec{List{1}};
  const Value erased = hash;
  CHECK_ERROR(argument, "would be lost", hash["losses"].as<List>().push_back(2));
  CHECK_ERROR(argument, "would be lost", hash.get("losses")->as<List>().clear());
  CHECK_ERROR(argument, "would be lost", hash.get("run").value().as<Dict>().erase("pair"));
  CHECK_ERROR(argument, "would be lost",
              hash.get("run")->as<Dict>().get("losses")->as<List>().erase(0));
  CHECK_ERROR(argument, "would be lost",
              hash["run"]["pair"].as<Tuple>()[0].as<List>().insert(0, 2));
  CHECK_ERROR(argument, "would be lost", hash["run"]["model"].as<Object>().set_state(1));
  CHECK_ERROR(argument, "would be lost",
              hash["run"]["model"].as<Object>().state().as<Dict>().set("a", 1));
  CHECK_ERROR(argument, "would be lost", erased["run"].as<Dict>()["losses"].as<List>().set(0, 2));
  CHECK_ERROR(argument, "would be lost", vec[0].as<List>().push_back(2));
  CHECK_ERROR(argument, "would be lost",
              vec.update(0, [](Value old) { return old; }).as<List>().clear());

  auto list = hash["losses"].as<List>();
  list.push_back(2);
  [&] { return list; }().push_back(3);
  const Value run = hash["run"];
  run["losses"].as<List>().push_back(2);
  const auto found = hash.get("losses");
  found->as<List>().push_back(2);
  const Dict holder{{"kept", hash["losses"]}};
  holder["kept"].as<List>().push_back(2);
  CHECK(list.size() == 3);
  for (const Value& grown : {run["losses"], *found, holder["kept"]})
    CHECK(grown.as<List>().size() == 2);

  hash["inner"].as<Hash>().set("shared", 1);
  hash.update("losses", [](Value old) { return old.as<List>().push_back(2), old; });
  CHECK(hash["inner"]["shared"].as<int>() == 1);
  CHECK(hash["losses"].as<List>().size() == 2);
}

TEST_CASE(
    "strings of every length, and numbers of each kind, keep their values as keys and elements") {
  std::vector<Value> values{Value(), true, false, 0, -7, 0.5, Bytes{"ab"}, Tuple{1, "a"}};
  for (const int length : {0, 1, 2, 14, 15, 16, 17, 254, 255, 256, 1000}) {
    values.emplace_back(std::string(length, 'a'));
    values.emplace_back(std::string(length, '\0') + 'b');
  }
  const Hash hash;
  const Vec vec;
  Dict dict;
  for (const Value& value : values) {
    hash.set(value, value);
    vec.push_back(value);
    dict.set(value, value);
    REQUIRE(
        std::ranges::all_of(dict, [&](const auto& entry) { return dict.contains(entry.first); }));
  }
  const auto [copy] = unpack<Hash>(pack(Handoff::copy, hash));
  CHECK(copy.size() == values.size());
  CHECK(dict.size() == values.size());
  for (std::int64_t i = 0; const Value& value : values) {
    for (const Value& found : {hash[value], copy[value], vec[i++], dict[value]}) {
      CHECK((found.kind() == value.kind() && Dict{{value, 1}}.contains(found)));
    }
  }
  CHECK(hash[-7.0].as<int>() == -7);
  CHECK(!hash.contains("ab"));
}
