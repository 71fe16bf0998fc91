// tests/python has the tests against NumPy itself.

#include <ATen/ops/eye.h>

#include <hodcart/files.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::string_literals;

namespace {

std::string npy_with(const std::string& text, const std::string& elements) {
  return "\x93NUMPY\1\0"s + static_cast<char>(text.size()) + '\0' + text + elements;
}

std::string npy_of_shape(const std::string& shape, const std::string& elements) {
  return npy_with("{'descr': '>i2', 'fortran_order': False, 'shape': " + shape + "}", elements);
}

}  // namespace

TEST_CASE("arrays are mapped, and a write to one never reaches its file") {
  const testing::Folder folder;
  const at::Tensor table = at::arange(6.0).view({2, 3}).t();
  save(table, folder / "a.npy");
  save(Dict{{"odd", at::ones({3}, at::kByte)}, {"t", table}}, folder / "a.npz");
  const std::string before = testing::bytes_of(folder / "a.npy");
  for (const Value& value :
       {load(folder / "a.npy", {.mmap = true}), load(folder / "a.npz", {.mmap = true})["t"]}) {
    const auto mapped = value.as<at::Tensor>();
    CHECK((mapped.equal(table) && mapped.strides() == table.strides()));
    CHECK_FALSE(mapped.storage().resizable());
    mapped.zero_();
  }
  CHECK((testing::bytes_of(folder / "a.npy") == before));
  CHECK(load(folder / "a.npy", {.device = at::kMeta}).as<at::Tensor>().is_meta());
}

TEST_CASE("what NumPy's formats cannot hold is an error that names the key") {
  const at::Tensor one = at::ones({1});
  const auto npz = [](const Value& value) { return serialize(value, {.format = Format::npz}); };
  const auto npy = [](const Value& value) { return serialize(value, {.format = Format::npy}); };
  CHECK_ERROR(unsupported, R"("a.w" is bfloat16)",
              npz(Dict{{"a", Dict{{"w", one.to(at::kBFloat16)}}}}));
  CHECK_ERROR(unsupported, R"("step" is 3, but an .npz)", npz(Dict{{"w", one}, {"step", 3}}));
  CHECK_ERROR(unsupported, "a tensor with no name", npz(one));
  CHECK_ERROR(unsupported, "NUL", npz(Dict{{"a\0b"s, one}}));
  CHECK_ERROR(unsupported, "over 65531 bytes", npz(Dict{{std::string(65'532, 'x'), one}}));
  CHECK(deserialize(npz(Dict{{std::string(65'531, 'x'), one}})).as<Dict>().size() == 1);
  CHECK_ERROR(unsupported, R"(NumPy would take for "a")", npz(Dict{{"a", one}, {"a.npy", one}}));
  CHECK_ERROR(unsupported, "archivers", npz(Dict{{"__MACOSX/a", one}}));
  CHECK_ERROR(unsupported, "holds one tensor", npy(Dict{{"w", one}}));
  CHECK_ERROR(unsupported, "is sparse", npy(at::eye(2).to_sparse()));
}

TEST_CASE("an .npy header may be as old writers made it, but not damaged") {
  const std::string two = "\0\0\0\1"s;
  CHECK(deserialize(npy_of_shape("(2L,)", two)).as<at::Tensor>().equal(at::arange(2, at::kShort)));
  CHECK_ERROR(damaged, "damaged", deserialize(npy_of_shape("(1 2)", two)));
  CHECK_ERROR(damaged, "damaged", deserialize(npy_of_shape("(-2,)", two)));
  CHECK_ERROR(damaged, "damaged", deserialize(npy_of_shape("(2,)} {", two)));
  CHECK_ERROR(damaged, "damaged", deserialize(npy_of_shape("(4294967296, 4294967296)", "")));
  CHECK_ERROR(damaged, "cut short", deserialize(npy_of_shape("(99999999999999,)", two)));
  CHECK_ERROR(damaged, "lacks", deserialize(npy_with("{'descr': '<f4'}", two)));
  CHECK_ERROR(damaged, "several values",
              deserialize(npy_of_shape("(2,)", two) + npy_of_shape("(2,)", two)));
  CHECK_ERROR(unsupported, "version 4.0", deserialize("\x93NUMPY\4\0\0\0\0\0"s));
  CHECK_ERROR(unsupported, "the limit is 1 MiB", deserialize("\x93NUMPY\2\0\xff\xff\xff\xff"s));
}

TEST_CASE("a changed byte in an .npz member is found, in its header or its elements") {
  const std::string whole = serialize(Dict{{"a", at::arange(4)}}, {.format = Format::npz});
  for (std::size_t place = whole.find("\x93NUMPY"); place < whole.find("PK\1\2"); ++place) {
    std::string bytes = whole;
    bytes[place] ^= 2;  // It makes '<' into '>'.
    testing::check_contains(testing::message_of([&] { (void)deserialize(bytes); }), R"("a": )");
  }
}

TEST_CASE("the bytes of an array are never taken for another format's signature") {
  const at::Tensor bytes = at::zeros({600}, at::kByte);
  const Format format = GENERATE(Format::npy, Format::npz);
  const Value value = format == Format::npy ? Value(bytes) : Dict{{"a", bytes}};
  const std::size_t first = serialize(value, {.format = format}).find("\x93NUMPY") + 128;
  "ustar"s.copy(static_cast<char*>(bytes.mutable_data_ptr()) + 257 - first, 5);
  CHECK(deserialize(serialize(value, {.format = format})).kind() == value.kind());
}
