#include <hodcart/files.hpp>
#include <hodcart/pickle.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::string_literals;

namespace {

std::string sample(Format format) {
  const at::Tensor base = at::arange(6.0);
  if (format == Format::npy) return serialize(base, {.format = format});
  return serialize(List{base, base.slice(0, 2)}, {.format = format});
}

std::string replaced(std::string bytes, const std::string& old, const std::string& now) {
  REQUIRE(bytes.find(old) != std::string::npos);
  return bytes.replace(bytes.find(old), old.size(), now);
}

std::string repeated(const std::string& part, int times) {
  std::string whole;
  for (int i = 0; i < times; ++i) whole += part;
  return whole;
}

std::string safetensors(const std::string& header, std::size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(header.size());
  return std::string(length.data(), 8) + header + std::string(data_bytes, '\0');
}

}  // namespace

#define EACH_FORMAT                                                                                \
  GENERATE(Format::torch, Format::torch_legacy, Format::torchscript, Format::t7, Format::t7_ascii, \
           Format::safetensors, Format::npy, Format::npz)

TEST_CASE("a file that is cut anywhere is an error") {
  const std::string whole = sample(EACH_FORMAT);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CAPTURE(size);
    CHECK_THROWS_AS(deserialize(whole.substr(0, size)), Error);
  }
}

TEST_CASE("a changed byte gives an Error or a value, and in a zip file never another value") {
  const Format format = EACH_FORMAT;
  const std::string whole = sample(format);
  int refused = 0;
  for (std::size_t place = 0; place < whole.size(); ++place) {
    for (const char flip : {'\x01', '\x80'}) {
      std::string bytes = whole;
      bytes[place] ^= flip;
      try {
        const Value value = deserialize(bytes);
        if (format == Format::torch) REQUIRE(serialize(value) == whole);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 50);
}

TEST_CASE("ordinary accidents are named, with the path") {
  const testing::Folder folder;
  const auto load_bytes = [&](const std::string& bytes) {
    return load(folder.write("m.pt", bytes));
  };
  const std::string zip = sample(Format::torch);
  const std::string five = "\0\0\xa0\x40"s;
  CHECK_ERROR(damaged, "m.pt: it is an empty file", load_bytes(""));
  CHECK_ERROR(damaged, "git lfs pull",
              load_bytes("version https://git-lfs.github.com/spec/v1\noid sha256:0"));
  CHECK_ERROR(damaged, "HTML page", load_bytes("\xef\xbb\xbf\n<!DOCTYPE html><html>"));
  CHECK_ERROR(unsupported, "gzip", load_bytes("\x1f\x8b\x08 and so on"));
  CHECK_ERROR(damaged, "cut short", load_bytes(zip.substr(0, 300)));
  CHECK_ERROR(damaged, "CRC mismatch", load_bytes(replaced(zip, five, "oops")));
  CHECK(load(folder / "m.pt", {.mmap = true})[0].as<at::Tensor>()[4].item<float>() == 4);
  CHECK_ERROR(damaged, R"("data/0" is missing)",
              load_bytes(replaced(replaced(zip, "data/0", "data/9"), "data/0", "data/9")));
  CHECK_ERROR(damaged, "reaches past its storage",
              load_bytes(replaced(sample(Format::torch_legacy), "(K\4t", "(K\5t")));
  CHECK_ERROR(damaged, "CRLF", load_bytes(replaced(sample(Format::t7_ascii), "\n", "\r\n")));
  CHECK_ERROR(not_found, "a folder", load(folder / "."));
  CHECK_ERROR(not_found, "absent.pt: cannot open it: No such file", load(folder / "absent.pt"));
  CHECK_ERROR(argument, "xpu:0 is absent", deserialize(zip, {.device = c10::Device(c10::kXPU, 0)}));
}

TEST_CASE("no length is believed before it is checked") {
  CHECK_ERROR(damaged, "cut short", unpickle("\x80\4\x8d\xff\xff\xff\xff\xff\xff\xff\x7f"));
  CHECK_ERROR(damaged, "out of order", unpickle("\x80\2Nr\xff\xff\xff\x7f."));
  CHECK_ERROR(damaged, "empty stack", unpickle("\x80\2N(\x85."));
  CHECK_ERROR(damaged, "no entry 3", unpickle("\x80\2h\3."));
  CHECK_ERROR(damaged, "cut short",
              deserialize("4\n1\n3\nV 1\n18\ntorch.FloatStorage\n99999999999\n1 2\n"));
  CHECK_ERROR(
      damaged, "does not match",
      deserialize(safetensors(R"({"a":{"dtype":"F32","shape":[9],"data_offsets":[0,4]}})", 4)));
  CHECK_ERROR(
      damaged, "overlaps",
      deserialize(safetensors(R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}})", 2)));
  CHECK_ERROR(damaged, "twice", deserialize(safetensors(R"({"a":1,"a":2})", 0)));
}

TEST_CASE("nesting and expansion are refused just past their limits") {
  const auto lists = [](int depth) {
    return "\x80\2" + repeated("]", depth) + repeated("a", depth - 1) + '.';
  };
  CHECK(deserialize(serialize(unpickle(lists(2000)))).kind() == Value::Kind::list);
  CHECK_ERROR(unsupported, "nested more than 2000", unpickle(lists(2001)));
  CHECK_ERROR(unsupported, "nested more than 2000", unpickle(lists(200'000)));
  CHECK_ERROR(unsupported, "nested more than 2000", serialize(List{unpickle(lists(2000))}));

  const auto tables = [](int depth) {
    std::string text;
    for (int i = 1; i <= depth; ++i) text += "3\n" + std::to_string(i) + "\n1\n1\n1\n";
    return text + "1\n0\n";
  };
  CHECK(deserialize(tables(2000)).kind() == Value::Kind::list);
  CHECK_ERROR(unsupported, "nested more than 2000", deserialize(tables(2001)));

  const auto references = [](int count) {
    return "\x80\2X\0\0\x10\0"s + std::string(1 << 20, 'x') + "q\0"s +
           repeated(
               "h\0"
               "0"s,
               count) +
           '.';
  };
  CHECK(unpickle(references(318)).kind() == Value::Kind::string);
  CHECK_ERROR(unsupported, "expand to more than", unpickle(references(320)));
}

TEST_CASE("text that stands for bytes must be UTF-8") {
  CHECK_ERROR(damaged, "not UTF-8",
              unpickle("\x80\2c_codecs\nencode\nX\1\0\0\0\377X\6\0\0\0latin1\x86R."s));
}

TEST_CASE("a cycle that the result does not hold is freed") {
  std::vector<at::Tensor> table;
  List cycle{at::ones({1})};
  cycle.push_back(cycle);
  std::string bytes = pickle(cycle, table);
  cycle.clear();
  bytes.insert(bytes.size() - 1, "0N");  // Pops the list, and gives none.
  CHECK(unpickle(bytes, table).is_none());
  CHECK(table.at(0).use_count() == 1);
}

TEST_CASE("a lone string is not taken for the start of a safetensors file") {
  const std::string text = "\0\0\0\0{"s;
  CHECK(deserialize(serialize(text, {.format = Format::t7_ascii})).as<std::string>() == text);
}

TEST_CASE("no length of a safetensors header is taken for another format's signature") {
  for (const std::size_t length : {2, 3, 8, 0x0a30, 0x0a32, 0x0d38, 0x0280, 0x300a32, 0x01000a30}) {
    CAPTURE(length);
    CHECK(deserialize(safetensors("{}" + std::string(length - 2, ' '), 0)).as<Dict>().empty());
  }
  const auto number = std::bit_cast<double>(std::uint64_t{0x3ff0'007b'0000'0000});  // 0 0 0 0 {
  CHECK(deserialize(serialize(number, {.format = Format::t7})).as<double>() == number);
}

TEST_CASE("a pickle's memo has every entry that is asked for, and no other") {
  const std::string filler = repeated(
      "N\x94"
      "0",
      300);  // None, MEMOIZE, POP.
  const auto last_and = [&](const std::string& rest) {
    return unpickle("\x80\x04" + filler +
                        "K\x07\x94"
                        "0" +
                        rest + ".",
                    {});
  };
  CHECK(last_and("j\x2c\x01\0\0"s).as<int>() == 7);
  CHECK(last_and("K\x08r\x2c\x01\0\0"
                 "0j\x2c\x01\0\0"s)
            .as<int>() == 8);
  CHECK(last_and("h\xff").is_none());
  CHECK_ERROR(damaged, "no entry 301", last_and("j\x2d\x01\0\0"s));
  CHECK_ERROR(damaged, "no entry 4294967295", last_and("j\xff\xff\xff\xff"));
}

TEST_CASE("a tuple or dict that a call has used is unchanged for whoever else holds it") {
  // [f(t, d), (3, 4), OrderedDict(), t, d], where f is a call that returns its first argument.
  const std::string pickle =
      "\x80\x02(ctorch.jit._pickle\nrestore_type_tag\n(K\x01K\x02\x86q\x00}q\x01K\x05K\x06stR"
      "K\x03K\x04\x86"
      "ccollections\nOrderedDict\n)Rh\x00h\x01l."s;
  const Value list = unpickle(pickle, {});
  CHECK(list[0][1].as<int>() == 2);
  CHECK(list[1][1].as<int>() == 4);
  CHECK(list[2].as<Dict>().empty());
  CHECK(list[3].as<Tuple>().is(list[0].as<Tuple>()));
  CHECK(list[4][5].as<int>() == 6);
}

TEST_CASE("a Torch7 file from a machine with 4-byte longs opens") {
  const auto ints = [](std::vector<std::int32_t> numbers) {
    return std::string(reinterpret_cast<const char*>(numbers.data()), 4 * numbers.size());
  };
  const std::string bytes = ints({4, 1, 3}) + "V 1" + ints({16}) + "torch.LongTensor" +
                            ints({1, 2, 1, 2, 4, 2, 3}) + "V 1" + ints({17}) + "torch.LongStorage" +
                            ints({3, 9, -1, 0});
  CHECK(deserialize(bytes).as<at::Tensor>().equal(at::arange(-1, 1)));
}
