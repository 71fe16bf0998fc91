// Hugging Face model folders. tests/python has those that its own library writes.

#include <malloc.h>

#include "files/nets.hpp"
#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::Bag;

namespace {

at::Tensor pair_of(double number) { return at::ones({2}) * number; }

void write_index(const testing::Folder& folder, const std::string& weight_map,
                 const std::string& name = "model.safetensors.index.json") {
  (void)folder.write(name,
                     R"({"metadata": {"total_size": 1}, "weight_map": {)" + weight_map + "}}");
}

/// The shards are named "0", "1" and so on. Returns the folder's path.
std::filesystem::path write_shards(const testing::Folder& folder, const std::vector<Dict>& shards,
                                   Format format = Format::safetensors) {
  std::string weight_map;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    save(shards[i], folder / std::to_string(i), {.format = format});
    for (const auto& [name, tensor] : shards[i]) {
      weight_map += (weight_map.empty() ? "\"" : ",\"") + name.as<std::string>() + "\":\"" +
                    std::to_string(i) + '"';
    }
  }
  write_index(folder, weight_map);
  return folder / "";
}

std::string keys_of(const Value& dict) {
  std::string keys;
  for (const auto& [key, value] : dict.as<Dict>()) keys += key.as<std::string>() + ' ';
  return keys;
}

/// The keys that a folder gives, where each file has one tensor of its own name.
std::string keys_among(const std::vector<std::string>& files) {
  const testing::Folder folder;
  for (const std::string& name : files) save(Dict{{name, pair_of(1)}}, folder / name);
  return keys_of(load(folder / ""));
}

double status_mib(const std::string& key) {
  const std::string status = testing::bytes_of("/proc/self/status");
  return std::stod(status.substr(status.find(key) + key.size())) / 1024;
}

double peak_mib_of(const std::function<void()>& action) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const double before = status_mib("VmRSS:");
  action();
  return status_mib("VmHWM:") - before;
}

}  // namespace

TEST_CASE("the index says which shard counts and in what order, and hides no tensor") {
  const testing::Folder folder;
  std::filesystem::create_directory(folder / "sub");
  save(Dict{{"a", pair_of(1)}, {"b", pair_of(-1)}, {"unlisted", pair_of(3)}},
       folder / "x.safetensors", {.metadata = {{"k", "v"}}});
  save(Dict{{"a", pair_of(-1)}, {"b", pair_of(2)}}, folder / "sub/y.safetensors");
  write_index(folder, R"("b": "sub/y.safetensors", "a": "./x.safetensors")");
  std::vector<std::uint64_t> heard;
  const Value weights =
      load(folder / GENERATE("", "model.safetensors.index.json"),
           {.mmap = true, .progress = [&](std::uint64_t done, std::uint64_t total) {
              heard.push_back(total - done);
            }});
  CHECK(keys_of(weights) == "b a unlisted ");
  CHECK(weights["a"].as<at::Tensor>().equal(pair_of(1)));
  CHECK(weights["b"].as<at::Tensor>().equal(pair_of(2)));
  CHECK(metadata(weights) == std::map<std::string, std::string>{{"k", "v"}});
  CHECK(heard ==
        std::vector<std::uint64_t>{std::filesystem::file_size(folder / "x.safetensors"), 0});

  write_index(folder, R"("b": "sub/y.safetensors", "unlisted": "x.safetensors")");
  CHECK_ERROR(damaged, R"(two shards have "a")", load(folder / ""));
}

TEST_CASE("a bad index is an error that names the cause") {
  const testing::Folder outer;
  std::filesystem::create_directory(outer / "m");
  for (const char* name : {"outside", "m/inside"}) save(Dict{{"a", pair_of(1)}}, outer / name);
  save(List{pair_of(1)}, outer / "m/list");
  const auto load_with = [&](const std::string& weight_map) {
    write_index(outer, weight_map, "m/model.safetensors.index.json");
    return load(outer / "m");
  };
  CHECK(keys_of(load_with(R"("a": "inside")")) == "a ");
  CHECK_ERROR(damaged, "leaves the folder", load_with(R"("a": "../outside")"));
  CHECK_ERROR(damaged, "leaves the folder", load_with(R"("a": "./x/../../outside")"));
  CHECK_ERROR(damaged, "leaves the folder",
              load_with(R"("a": ")" + (outer / "outside").string() + '"'));
  CHECK_ERROR(argument, "NUL", load_with(R"("a": "inside\u0000x")"));
  CHECK_ERROR(not_found, "m: absent: the shard is missing",
              load_with(R"("a": "inside", "b": "absent")"));
  CHECK_ERROR(damaged, R"(inside: it lacks "b")", load_with(R"("b": "inside")"));
  CHECK_ERROR(damaged, "list: it holds a List", load_with(R"("a": "list")"));
  CHECK_ERROR(argument, "a folder, not a file", load_with(R"("a": ".")"));
  CHECK_ERROR(unsupported, "none of these formats",
              load_with(R"("a": "model.safetensors.index.json")"));
  CHECK_ERROR(damaged, R"(the file of "a" is 1)", load_with(R"("a": 1)"));
  CHECK_ERROR(damaged, R"("a" twice)", load_with(R"("a": "inside", "a": "inside")"));
  CHECK_ERROR(damaged, "index.json: it is damaged: the index is not JSON", load_with(R"("a")"));
  CHECK_ERROR(unsupported, "nested more than", load_with(R"("a": )" + std::string(100'000, '[')));
  CHECK_ERROR(unsupported, "no \"weight_map\"",
              load(outer.write("config.json", R"({"vocab_size": 3})")));
}

TEST_CASE("without an index, a folder means its usual weights or its only ones") {
  CHECK(keys_among({"model.safetensors", "model.fp16.safetensors", "pytorch_model.bin"}) ==
        "model.safetensors ");
  CHECK(keys_among({"pytorch_model.bin", "adapter_model.safetensors"}) == "pytorch_model.bin ");
  CHECK(keys_among({"a.safetensors", "._a.safetensors", "a_model.bin"}) == "a.safetensors ");
  CHECK(keys_among({"adapter_model.bin", "training_args.bin"}) == "adapter_model.bin ");
  CHECK(keys_among({"m-1-of-2.safetensors", "m-2-of-2.safetensors"}) ==
        "m-1-of-2.safetensors m-2-of-2.safetensors ");
  CHECK_ERROR(not_found, "no model's weights", keys_among({"optimizer.pt"}));
  CHECK_ERROR(argument, "more than one set", keys_among({"a.safetensors", "b.safetensors"}));
  CHECK_ERROR(argument, "more than one set",
              keys_among({"model.safetensors", "model-1-of-1.safetensors"}));
  CHECK_ERROR(argument, "more than one set",
              keys_among({"m-1-of-2.safetensors", "m-2-of-3.safetensors"}));
  CHECK_ERROR(not_found, "shard 2 of 3 is missing",
              keys_among({"m-1-of-3.safetensors", "m-3-of-3.safetensors"}));
  CHECK_ERROR(not_found, "shard 2 of 2 is missing",
              keys_among({"m-0-of-2.safetensors", "m-1-of-2.safetensors"}));
}

TEST_CASE("an index of a variant is found, and one that is left over misleads nobody") {
  const testing::Folder folder;
  save(Dict{{"old", pair_of(1)}}, folder / "part.safetensors");
  write_index(folder, R"("old": "part.safetensors")", "model.safetensors.index.fp16.json");
  CHECK(keys_of(load(folder / "")) == "old ");
  save(Dict{{"new", pair_of(1)}}, folder / "model.safetensors");
  CHECK(keys_of(load(folder / "")) == "new ");

  write_index(folder, R"("old": "part.safetensors")");
  CHECK_ERROR(argument, "more than one set", load(folder / ""));
  std::filesystem::remove(folder / "part.safetensors");
  CHECK(keys_of(load(folder / "")) == "new ");
}

TEST_CASE("shards load into a module as one file does, and a fault in any changes nothing") {
  const Format format = GENERATE(Format::safetensors, Format::torch, Format::torch_legacy);
  const bool is_last = GENERATE(false, true);
  const Dict fine{{"a", pair_of(1)}, {"half", pair_of(2)}, {"in", at::arange(4.0).view({2, 2})}};
  const at::Tensor in = fine["in"].as<at::Tensor>();
  const std::vector<Dict> lasts{{{"z", pair_of(3)}},
                                {{"z", pair_of(3)}, {"out", in.to(at::kDouble)}},
                                {{"z", pair_of(3)}, {"out", in + 1}},
                                {{"z", pair_of(3)}, {"turned", in.t()}},
                                {{"z", pair_of(3)}, {"turned", in}},
                                {{"z", pair_of(1e6)}},
                                {{"z", at::ones({3})}},
                                {{"y", pair_of(3)}}};
  const auto new_bag = [] {
    const at::Tensor tied = at::zeros({2, 2});
    return Bag({{"a", pair_of(0)},
                {"half", at::zeros({2}, at::kHalf)},
                {"in", tied},
                {"out", tied},
                {"turned", tied.t()},
                {"z", at::zeros({2}, at::kHalf)}});
  };
  int refused = 0;
  for (const Dict& last : lasts) {
    const testing::Folder folder;
    const auto path =
        write_shards(folder, is_last ? std::vector{fine, last} : std::vector{last, fine}, format);
    Bag sharded = new_bag();
    Bag whole = new_bag();
    const std::string error = testing::message_of([&] { load_params(sharded, path); });
    const std::string expected = testing::message_of([&] { load_state_dict(whole, load(path)); });
    CAPTURE(error, expected);
    CHECK(error.ends_with(expected));
    CHECK(testing::has_same_state(sharded, whole));
    if (error != "nothing was thrown")
      refused += testing::has_same_state(sharded, new_bag()) ? 1 : 0;

    const ParamsReport report = load_params(sharded, path, {.strict = false});
    const ParamsReport of_whole = load_state_dict(whole, load(path), {.strict = false});
    CHECK((report.missing == of_whole.missing && report.unexpected == of_whole.unexpected &&
           report.misshapen == of_whole.misshapen));
    CHECK(testing::has_same_state(sharded, whole));
  }
  CHECK(refused == 5);
}

TEST_CASE("a shard that is damaged, or replaced meanwhile, is found before the module changes") {
  const testing::Folder folder;
  const auto path =
      write_shards(folder, {{{"x.a", pair_of(5)}}, {{"x.b", pair_of(5)}}}, Format::torch);
  Bag bag({{"a", pair_of(0)}, {"b", pair_of(0)}});
  const auto shorten = [](const std::string& name) { return name.substr(2); };
  for (const char* shard : {"0", "1"}) {
    const std::string whole = testing::bytes_of(folder / shard);
    (void)folder.write(shard, std::string(whole).replace(whole.find("\xa0\x40"), 2, "no"));
    CHECK_ERROR(damaged, "CRC mismatch", load_params(bag, path, {.rename = shorten}));
    (void)folder.write(shard, whole);
  }
  CHECK_ERROR(changed, "0: it changed",
              load_params(bag, path, {.rename = [&](const std::string& name) {
                            if (name == "x.b") save(Dict{{"x.a", pair_of(6)}}, folder / "0");
                            return shorten(name);
                          }}));
  CHECK(testing::total(bag["a"] + bag["b"]) == 0);
  load_params(bag, path, {.rename = shorten});
  CHECK(testing::total(bag["a"] + bag["b"]) == 22);
}

TEST_CASE("load_params holds one shard at a time") {
  if (testing::under_sanitizer) return;  // It keeps freed memory.
  const Format format = GENERATE(Format::safetensors, Format::torch);
  const at::ScalarType dtype = format == Format::torch ? at::kHalf : at::kFloat;
  constexpr double shard_mib = 16;
  const at::Tensor saved = at::ones({4 << 10, 1 << 10});
  const testing::Folder folder;
  const auto path = write_shards(
      folder, {{{"in", saved}}, {{"a", saved}}, {{"b", saved}}, {{"out", saved}}}, format);
  const auto member = [&] { return at::zeros(saved.sizes(), dtype); };
  const at::Tensor tied = member();
  Bag bag({{"in", tied}, {"a", member()}, {"b", member()}, {"out", tied}});
  load_params(bag, path);  // It brings in the pages of libtorch's code.
  tied.zero_();

  // Checking values takes a few MiB at any size. A second shard would break the bound.
  CHECK(peak_mib_of([&] { load_params(bag, path); }) < 1.8 * shard_mib);
  CHECK(tied.equal(saved.to(dtype)));
  CHECK(peak_mib_of([&] { (void)load(path); }) > 3.5 * shard_mib);
}
