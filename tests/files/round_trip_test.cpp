#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/quantize_per_channel.h>
#include <ATen/ops/quantize_per_tensor.h>
#include <ATen/ops/rand.h>

#include <hodcart/detail/nodes.hpp>
#include <hodcart/files.hpp>
#include <hodcart/handoff.hpp>
#include <random>

#include "support/folder.hpp"
#include "support/small_stack.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using Kind = Value::Kind;

namespace {

bool is_lua(Format format) { return format == Format::t7 || format == Format::t7_ascii; }

/// Draws graphs, with shared parts and cycles, of what a format can hold.
class Generator {
 public:
  Generator(Format format, unsigned seed) : is_lua_(is_lua(format)), random_(seed) {}

  Value value(int depth) {
    switch (below(depth == 0 ? 7 : 12)) {
      case 0:
        return is_lua_ || below(2) == 0 ? Value(below(2) == 0) : Value();
      case 1:
        return static_cast<std::int64_t>(random_()) >> (is_lua_ ? 11 + below(52) : below(64));
      case 2:
        return std::array{0.1, -0.0, 1e300, -HUGE_VAL, 5e-324}.at(below(5));
      case 3:
        return std::array{"", "a\nb", "ü\"\\", "V 1"}.at(below(4));
      case 4:
        return Bytes{std::string(below(300), '\0') + "\xff\n"};
      case 5:
        return made_.empty() ? Value(1) : made_[below(made_.size())];
      case 6:
        return made_.emplace_back(tensor());
      default:
        return container(depth - 1);
    }
  }

  at::Tensor tensor() {
    constexpr std::array dtypes{at::kFloat, at::kDouble, at::kHalf,     at::kLong,
                                at::kInt,   at::kShort,  at::kChar,     at::kByte,
                                at::kBool,  at::kUInt32, at::kBFloat16, at::kComplexFloat};
    if (bases_.empty() || below(2) == 0) {
      bases_.push_back(
          (at::arange(24) * 1.5 + below(50)).to(dtypes.at(below(is_lua_ ? 8 : dtypes.size()))));
    }
    const at::Tensor base = bases_[below(bases_.size())];
    const std::array views{base.alias(),           base.view({4, 6}).t(), base.slice(0, 5, 20, 3),
                           base[3].expand({2, 3}), base.slice(0, 2, 2),   base[7]};
    return views.at(below(is_lua_ ? 5 : 6));
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }

 private:
  Value container(int depth) {
    List list;
    Dict dict;
    const std::size_t kind = below(is_lua_ ? 3 : 4);
    if (kind < 3)
      made_.push_back(kind == 0   ? Value(list)
                      : kind == 1 ? Value(dict)
                                  : Object("nn.Thing", {}, dict));
    const Value made = kind < 3 ? made_.back() : Value();
    const bool looks_like_an_array = below(4) == 0;
    for (std::size_t i = 0, count = kind < 3 ? below(5) : 1 + below(4); i < count; ++i) {
      const Value element = value(depth);
      list.push_back(element);
      dict.set(looks_like_an_array ? Value(i + 1)
               : i % 2 == 0        ? Value("key" + std::to_string(i))
                                   : Value(i + 0.5),
               element);
    }
    return kind < 3 ? made : made_.emplace_back(Tuple(std::vector(list.begin(), list.end())));
  }

  bool is_lua_;
  std::mt19937_64 random_;
  std::vector<Value> made_;
  std::vector<at::Tensor> bases_;
};

/// Requires two graphs to have the same contents and the same shape. Afterwards it breaks cycles.
class Comparison {
 public:
  Comparison() = default;
  Comparison(const Comparison&) = delete;
  Comparison& operator=(const Comparison&) = delete;
  ~Comparison() {
    for (const Value& value : containers_) {
      if (value.kind() == Kind::list) value.as<List>().clear();
      if (value.kind() == Kind::dict) value.as<Dict>().clear();
    }
  }

  void require_same(const Value& a, const Value& b) {
    if (a.kind() == Kind::real && b.kind() == Kind::real) {
      REQUIRE(std::bit_cast<std::uint64_t>(a.as<double>()) ==
              std::bit_cast<std::uint64_t>(b.as<double>()));
    }
    REQUIRE(a.kind() == b.kind());
    if (a.kind() < Kind::tensor) {
      REQUIRE(Dict{{a, 0}}.contains(b));
      return;
    }
    if (!pair_up(hodcart::detail::identity_of(a), hodcart::detail::identity_of(b))) return;
    containers_.insert(containers_.end(), {a, b});
    if (a.kind() == Kind::tensor)
      return require_same_tensor(a.as<at::Tensor>(), b.as<at::Tensor>());
    if (a.kind() == Kind::object) {
      REQUIRE(a.as<Object>().class_name() == b.as<Object>().class_name());
      return require_same(a.as<Object>().state(), b.as<Object>().state());
    }
    const auto ours = parts(a);
    const auto theirs = parts(b);
    REQUIRE(ours.size() == theirs.size());
    for (std::size_t i = 0; i < ours.size(); ++i) require_same(ours[i], theirs[i]);
  }

 private:
  static std::vector<Value> parts(const Value& value) {
    if (value.kind() != Kind::dict) return hodcart::detail::elements_of(value);
    std::vector<Value> all;
    for (const auto& [key, element] : value.as<Dict>()) all.insert(all.end(), {key, element});
    return all;
  }

  bool pair_up(const void* a, const void* b) {
    const auto [place, is_new] = partners_.emplace(a, b);
    REQUIRE(place->second == b);
    REQUIRE(partners_.emplace(b, a).first->second == a);
    return is_new;
  }

  void require_same_tensor(const at::Tensor& a, const at::Tensor& b) {
    REQUIRE(a.scalar_type() == b.scalar_type());
    REQUIRE(a.equal(b));
    if (a.is_non_overlapping_and_dense()) REQUIRE(a.strides() == b.strides());
    pair_up(a.storage().unsafeGetStorageImpl(), b.storage().unsafeGetStorageImpl());
  }

  std::map<const void*, const void*> partners_;
  std::vector<Value> containers_;
};

Value through(Format format, const Value& value) {
  return deserialize(serialize(value, {.format = format}));
}

}  // namespace

TEST_CASE("random graphs come back with their identity, cycles, strides and sharing") {
  const Format format = GENERATE(Format::torch, Format::torch_legacy, Format::t7, Format::t7_ascii);
  const testing::Folder folder;
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(format, seed);
    const Value value = Generator(format, seed).value(4);
    const std::string bytes = serialize(value, {.format = format});
    Comparison().require_same(
        value, seed % 3 == 0 ? deserialize(bytes)
                             : load(folder.write("file", bytes), {.mmap = seed % 3 == 1}));
  }
}

TEST_CASE("random tensors come back from the flat formats") {
  const Format format = GENERATE(Format::safetensors, Format::torchscript);
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(format, seed);
    Generator generator(format, seed);
    List tensors;
    while (tensors.size() < seed % 7) {
      const at::Tensor tensor = generator.tensor();
      if (format == Format::safetensors || tensor.scalar_type() != at::kUInt32)
        tensors.push_back(tensor);
    }
    const Value back = through(format, tensors);
    REQUIRE(back.as<Dict>().size() == tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      REQUIRE(back[std::to_string(i)].as<at::Tensor>().dtype() ==
              tensors[i].as<at::Tensor>().dtype());
      REQUIRE(back[std::to_string(i)].as<at::Tensor>().equal(tensors[i].as<at::Tensor>()));
    }
  }
}

TEST_CASE("sparse, quantized, lazy and retyped tensors come back") {
  const Format format = GENERATE(Format::torch, Format::torch_legacy);
  const at::Tensor floats = at::arange(6.0).view({2, 3});
  const at::Tensor complex = floats * c10::Scalar(c10::complex<double>(1, 2));
  const std::vector<at::Tensor> tensors{
      floats,
      floats.view(at::kShort),
      complex.conj(),
      at::eye(3).to_sparse().requires_grad_(),
      at::eye(4).to_sparse_bsc({2, 2}),
      at::quantize_per_tensor(floats, 0.5, 3, at::kQUInt8),
      at::quantize_per_channel(floats, at::arange(1.0, 3.0), at::arange(2), 0, at::kQInt8)};
  const Value back = through(format, tensors);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto plain = [](const at::Tensor& t) {
      return t.is_quantized() ? t.dequantize() : t.to_dense();
    };
    const auto tensor = back[i].as<at::Tensor>();
    CHECK(plain(tensor).equal(plain(tensors[i])));
    CHECK(tensor.layout() == tensors[i].layout());
    CHECK(tensor.requires_grad() == tensors[i].requires_grad());
  }
  CHECK(back[1].as<at::Tensor>().is_alias_of(back[0].as<at::Tensor>()));
  CHECK(through(format, floats.to(at::kMeta)).as<at::Tensor>().is_meta());
  CHECK(through(format, TypedStorage{floats.storage(), at::kFloat}).as<TypedStorage>().dtype ==
        at::kFloat);
}

TEST_CASE("shared containers are plain in PyTorch's formats, and themselves in Torch7's") {
  const Hash hash;
  hash.set("vec", Vec{1, Value(), AtomicCounter(7)});
  CHECK(through(Format::torch, hash).as<Dict>()["vec"].as<List>()[2].as<int>() == 7);
  hash.set("self", hash);
  const auto back = through(GENERATE(Format::t7, Format::t7_ascii), hash).as<Hash>();
  CHECK(back["vec"].as<Vec>()[2].as<AtomicCounter>().get() == 7);
  CHECK(back["vec"][1].is_none());
  CHECK(back["self"].as<Hash>().is(back));
  hash.clear();
  back.clear();
}

TEST_CASE("what a format cannot hold is an error that names the key") {
  const auto write = [](Format format, const Value& value) {
    return serialize(Dict{{"a", List{value}}}, {.format = format});
  };
  CHECK_ERROR(unsupported, R"("a.0" is an undefined tensor)", write(Format::torch, at::Tensor()));
  CHECK_ERROR(unsupported, R"("a.0" is a string that is not UTF-8)", write(Format::torch, "\xff"));
  CHECK_ERROR(unsupported, R"("a.0" has a container as a key)",
              write(Format::torch, Dict{{List(), 1}}));
  CHECK_ERROR(unsupported, R"("a.0" is none)", write(Format::t7, Value()));
  CHECK_ERROR(unsupported, R"("a.0" is bool)", write(Format::t7, at::ones({1}, at::kBool)));
  CHECK_ERROR(unsupported, R"("a.0" has shape [])", write(Format::t7, at::ones({})));
  CHECK_ERROR(unsupported, R"("a.0" is 9007199254740993, which)",
              write(Format::t7, (1LL << 53) + 1));
  CHECK_ERROR(unsupported, R"("a.0" is 3, but safetensors)", write(Format::safetensors, 3));
  CHECK_ERROR(unsupported, R"("a.0" is sparse)",
              write(Format::safetensors, at::eye(2).to_sparse()));
  CHECK_ERROR(unsupported, R"("a.0" is empty)", write(Format::safetensors, Dict()));
  CHECK_ERROR(unsupported, R"("a" is a name)", write(Format::torchscript, at::ones({1})));
  CHECK_ERROR(unsupported, R"("a.b" would be the name of two)",
              serialize(Dict{{"a.b", at::ones({1})}, {"a", Dict{{"b", at::ones({1})}}}},
                        {.format = Format::safetensors}));
  CHECK_ERROR(unsupported, R"("a.0" has a bool and a number as keys)",
              write(Format::torch, Dict{{1, 1}, {true, 2}}));
  CHECK_ERROR(unsupported, R"("a.0" has a Tuple as a key)", write(Format::t7, Dict{{Tuple{1}, 1}}));
  CHECK_ERROR(unsupported, "one key in Lua", write(Format::t7, Dict{{"k", 1}, {Bytes{"k"}, 2}}));
  CHECK_ERROR(unsupported, "take for its own", write(Format::t7, Object("tds.Vec", {}, Dict())));
  CHECK_ERROR(unsupported, R"("a.0" is not a valid sparse tensor)",
              write(Format::torch,
                    at::_sparse_coo_tensor_unsafe(at::ones({1, 1}, at::kLong) * 9, at::ones({1}),
                                                  {2}, at::TensorOptions(at::kSparse))));
  for (const Format format : {Format::torch, Format::t7, Format::safetensors}) {
    CHECK_ERROR(unsupported, R"("a.0" has over 64 dimensions)",
                write(format, at::ones(std::vector<std::int64_t>(65, 1))));
  }
  CHECK_ERROR(unsupported, "has over 64 dimensions",
              write(Format::torch, at::empty(std::vector<std::int64_t>(65, 1), at::kMeta)));
  CHECK_ERROR(unsupported, "multiply to over",
              write(Format::safetensors, at::empty({0, 1 << 30, 1 << 30})));
  CHECK_ERROR(argument, "only safetensors has metadata", serialize(1, {.metadata = {{"a", "b"}}}));
}

TEST_CASE("safetensors' metadata stays with the value") {
  using Metadata = std::map<std::string, std::string>;
  const Value loaded = deserialize(serialize(
      Dict{{"w", at::ones({1})}}, {.format = Format::safetensors, .metadata = {{"a", "\"\n"}}}));
  CHECK(loaded.as<Dict>().size() == 1);
  CHECK(metadata(through(Format::safetensors, through(Format::torch, loaded))) ==
        Metadata{{"a", "\"\n"}});
}

TEST_CASE("zip64 takes over past 65,535 records") {
  List many;
  for (int i = 0; i < 66'000; ++i)
    many.push_back(c10::Storage(c10::Storage::use_byte_size_t(), 0, c10::GetAllocator(at::kCPU)));
  many.push_back(at::arange(3));
  CHECK(through(Format::torch, many)[66'000].as<at::Tensor>().equal(at::arange(3)));
}

TEST_CASE("raw elements go in logical order, and a short read is an error") {
  const at::Tensor strided = at::arange(6'000'000, at::kInt).view({2, 3'000'000}).t();
  std::stringstream stream;
  write_raw(stream, strided);
  CHECK(read_raw(stream, strided).equal(strided));
  std::istringstream few("abc");
  CHECK_ERROR(damaged, "needs 8 bytes, but the stream gave only 3", read_raw(few, at::ones({2})));
}

TEST_CASE("a product of sparse matrices comes back, though its indices are not sorted") {
  if (!at::hasMKL()) SKIP("only MKL multiplies them");
  at::manual_seed(0);
  const at::Tensor matrix = (at::rand({20, 20}) > 0.8).to(at::kFloat).to_sparse_csr();
  const at::Tensor product = matrix.mm(matrix);
  CHECK(through(Format::torch, product).as<at::Tensor>().to_dense().equal(product.to_dense()));
}

TEST_CASE("a loaded cycle lives while any part of it is held, and no longer") {
  const Format format = GENERATE(Format::torch, Format::torch_legacy, Format::t7);
  Dict model{{"w", at::ones({3})}};
  model.set("hooks", List{Object("nn.Hook", {}, Dict{{"self", model}})});
  const std::string bytes =
      serialize(Dict{{"model", model}, {"other", List{at::ones({1})}}}, {.format = format});
  model.clear();

  Value loaded = deserialize(bytes);
  const auto weight = loaded["model"]["w"].as<at::Tensor>();
  const auto other = loaded["other"][0].as<at::Tensor>();
  Value hook = loaded["model"]["hooks"][0];
  loaded = Value();
  CHECK(other.use_count() == 1);
  CHECK(hook["self"]["hooks"][0]["self"]["w"].as<at::Tensor>().is_same(weight));
  hook = Value();
  CHECK(weight.use_count() == 1);
}

TEST_CASE("a loaded Hash that holds itself is freed too") {
  const Hash hash;
  hash.set("inner", List{hash, at::ones({1})});
  Value loaded = through(Format::t7, hash);
  hash.clear();
  const auto tensor = loaded["inner"][0]["inner"][1].as<at::Tensor>();
  loaded = Value();
  CHECK(tensor.use_count() == 1);
}

TEST_CASE("several values in one file are an error, and padding is not") {
  const Format format = GENERATE(Format::torch, Format::torch_legacy, Format::t7);
  const std::string first = serialize(List{at::ones({3})}, {.format = format});
  for (const int size : {3, 500}) {
    CHECK_ERROR(damaged, "several values",
                deserialize(first + serialize(List{at::zeros({size})}, {.format = format})));
  }
  CHECK(deserialize(first + '\0').as<List>().size() == 1);
}

TEST_CASE("a safetensors header may begin with spaces") {
  const std::string header =
      "  \n"
      R"({"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  const std::string bytes = static_cast<char>(header.size()) + std::string(7, '\0') + header + '\5';
  CHECK(deserialize(bytes)["w"].as<at::Tensor>().item<int>() == 5);
}

TEST_CASE("the deepest value is handed over, saved and loaded on a small stack") {
  Value deep = at::ones({1});
  for (int depth = 0; depth < 1990; ++depth)
    deep = depth % 2 == 0 ? Value(Dict{{"in", deep}}) : Value(List{deep});
  testing::on_small_stack([&] {
    const auto [copied] = unpack<Value>(pack(Handoff::copy, deep));
    for (const Format format : {Format::torch, Format::t7}) {
      Value loaded = deserialize(serialize(copied, {.format = format}));
      for (int depth = 0; depth < 995; ++depth) loaded = loaded[0]["in"];
      CHECK(testing::total(loaded.as<at::Tensor>()) == 1);
    }
    for (int depth = 0; depth < 20; ++depth) deep = List{deep};
    CHECK_ERROR(unsupported, "nested more than 2000", pack(Handoff::share, deep));
  });
}
