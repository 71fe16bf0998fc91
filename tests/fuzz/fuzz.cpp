// The libFuzzer targets. HODCART_FUZZ names one, and the last argument is its corpus folder.
// A reader may throw Error. What it returns must be safe to read, and what we write of that must
// open again.

#include <ATen/ops/arange.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/quantize_per_channel.h>
#include <ATen/ops/quantize_per_tensor.h>

#include <fstream>
#include <hodcart/detail/graph.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/files.hpp>
#include <hodcart/pickle.hpp>
#include <iostream>

#include "decode/orientation.hpp"
#include "fuzz/data_readers.hpp"
#include "message.hpp"
#include "sources/documents.hpp"
#include "text/src/pipeline.hpp"
#include "text/src/unicode.hpp"

using namespace hodcart;
using namespace std::string_literals;
using Kind = Value::Kind;

// Takes the place of libdeflate's, so that a changed zip record gets past its checksum.
extern "C" std::uint32_t libdeflate_crc32(std::uint32_t /*crc*/, const void* /*bytes*/,
                                          std::size_t /*size*/) {
  return 0;
}

namespace {

constexpr std::array formats{Format::torch, Format::torch_legacy, Format::torchscript,
                             Format::t7,    Format::t7_ascii,     Format::safetensors,
                             Format::npy,   Format::npz};

// A few bytes of strides may stand for any number of elements.
bool has_huge_tensor(const Value& root) {
  bool found = false;
  hodcart::detail::for_each_reachable(root, [&](const Value& value) {
    found = found || (value.kind() == Kind::tensor && value.as<at::Tensor>().numel() > 1 << 12);
  });
  return found;
}

template <class Action>
auto unless_refused(Action action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_and_read_back(const std::optional<Value>& loaded) {
  if (!loaded) return;
  if (has_huge_tensor(*loaded)) return;
  for (const Format format : formats) {
    const auto bytes = unless_refused([&] { return serialize(*loaded, {.format = format}); });
    if (bytes) std::ignore = deserialize(*bytes);
  }
}

std::vector<Value> seed_values() {
  const at::Tensor base = at::arange(6, at::kFloat);
  const at::Tensor bytes = at::arange(2, at::kByte);
  const List shared{1, 2.5, "text"};
  const Hash hash;
  hash.set("key", bytes);
  const Vec vec;
  vec.push_back(3);
  const at::Tensor table = at::arange(24, at::kFloat).view({4, 6});
  return {List{base, base.view({2, 3}).t()},
          List{table.slice(1, 1, 3), table.select(1, 2), table.select(0, 3).slice(0, 4)},
          Dict{{"a.b", base.slice(0, 1, 5, 2)}, {"c", bytes}},
          Dict{{"one", shared}, {7, shared}, {"flag", true}},
          Tuple{Value(), std::int64_t{1} << 40, Bytes{"\xff\0"s}, base.storage()},
          Object("nn.Linear", {}, Dict{{"weight", base.clone().requires_grad_()}}),
          Object("builtins.set", {List{1}}),
          List{hash, vec, AtomicCounter(4)},
          List{at::eye(2).to_sparse(), at::eye(2).to_sparse_csr()},
          List{at::quantize_per_tensor(base, 0.5, 1, at::kQInt8), base.to(at::kUInt16)}};
}

struct Target {
  std::vector<std::string> seeds;
  std::function<void(std::string_view)> run;
};

/// An input that drifts to another format is a fair one too, so these differ only in their seeds.
Target file_target(const std::vector<Format>& seed_formats) {
  Target target{.seeds = {}, .run = [](std::string_view bytes) {
                  write_and_read_back(unless_refused([&] { return deserialize(bytes); }));
                }};
  for (const Value& value : seed_values()) {
    for (const Format format : seed_formats) {
      const auto bytes = unless_refused([&] { return serialize(value, {.format = format}); });
      if (bytes) target.seeds.push_back(*bytes);
    }
  }
  return target;
}

Target pickle_target() {
  Target target;
  std::vector<at::Tensor> table;
  for (const Value& value : seed_values()) {
    const auto bytes = unless_refused([&] { return pickle(value, table); });
    if (bytes) target.seeds.push_back(*bytes);
  }
  target.run = [table](std::string_view bytes) {
    write_and_read_back(unless_refused([&] { return unpickle(bytes, table); }));
  };
  return target;
}

Target npy_target() {
  Target target = file_target({Format::npz});
  const at::Tensor table = at::arange(6, at::kFloat).view({2, 3});
  for (const at::Tensor& tensor : {table, table.t(), table[0][0], table.to(at::kBool)}) {
    target.seeds.push_back(serialize(tensor, {.format = Format::npy}));
  }
  target.seeds.push_back(
      "\x93NUMPY\2\0\x38\0\0\0{\"shape\":(1L,),'descr':'>c8','fortran_order':True}     \n12345678"s);
  // hodcart writes nothing deflated. A stored block is the simplest stream, and a mutation away
  // from the other kinds.
  const std::string array = serialize(table, {.format = Format::npy});
  const std::int64_t size = std::ssize(array);
  const std::string packed = '\1' + testing::raw<std::uint16_t>({size, ~size}) + array;
  const std::string common = testing::raw<std::uint16_t>({20, 0, 8, 0, 0}) +
                             testing::raw<std::uint32_t>({0, std::ssize(packed), size, 5});
  const std::string record = "PK\3\4" + common + "a.npy" + packed;
  const std::string directory = "PK\1\2\0\0"s + common + std::string(14, '\0') + "a.npy";
  target.seeds.push_back(record + directory + "PK\5\6" + testing::raw<std::uint16_t>({0, 0, 1, 1}) +
                         testing::raw<std::uint32_t>({std::ssize(directory), std::ssize(record)}) +
                         "\0\0"s);
  for (const std::string& seed : target.seeds) std::ignore = deserialize(seed);
  return target;
}

/// The input is the index of a folder. No tensor may come from the file that lies outside it.
Target model_index_target() {
  static const testing::Folder root;
  const at::Tensor inside = at::arange(2, at::kFloat);
  std::filesystem::create_directories(root / "m/sub");
  save(Dict{{"a", inside}, {"b", inside}}, root / "m/1", {.format = Format::safetensors});
  save(Dict{{"b", inside}, {"c", inside}}, root / "m/2");
  save(Dict{{"d", inside}}, root / "m/sub/3");
  save(Dict{{"a", inside}, {"outside", inside}}, root / "4");
  return {
      .seeds = {R"({"metadata":{"total_size":8,"k":"v"},"weight_map":{"a":"1","b":"1","c":"2"}})",
                R"({"weight_map":{"\u0061":"./1","d":"sub/3"},"x":[1.5,null,true,{}]})",
                R"({"weight_map":{"a":"../4"}})", R"({"weight_map":{"a":"sub/../../4"}})"},
      .run = [](std::string_view bytes) {
        std::ignore = root.write("m/model.safetensors.index.json", bytes);
        const auto weights = unless_refused([] { return load(root / "m"); });
        if (!weights) return;
        for (const auto& [name, tensor] : weights->as<Dict>()) {
          if (name.as<std::string>() == "outside" || tensor.kind() != Kind::tensor) std::abort();
        }
        write_and_read_back(weights);
      }};
}

/// The input is a Megatron index, over 24 bytes of tokens.
Target token_index_target() {
  static const testing::Folder folder;
  Target target;
  for (const testing::Documents& documents :
       {testing::Documents{{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
        testing::Documents{{}, {1, 2, 3}, {4}, {}, {5, 6, 7, 8}, {9, 10, 11, 12}}}) {
    target.seeds.push_back(testing::bytes_of(testing::write_megatron(folder, "m", documents)));
  }
  target.run = [](std::string_view bytes) {
    const auto index = folder.write("m.idx", bytes);
    const auto documents = unless_refused([&] { return token_files({index}); });
    if (!documents) return;
    const auto tokens_in = [](const std::shared_ptr<Dataset>& dataset) {
      std::int64_t count = 0;
      for (const Batch& batch : Loader(dataset, {.workers = 0}).epoch(0)) {
        count += batch["tokens"].count_nonzero().item<std::int64_t>();
      }
      return count;
    };
    // However the documents are read, an index that is accepted gives each token once.
    const auto whole = unless_refused([&] { return tokens_in(*documents); });
    for (const Packing packing : {Packing::chop, Packing::whole}) {
      const auto in_rows = unless_refused(
          [&] { return tokens_in(packed(*documents, {.length = 5, .packing = packing})); });
      if (whole && in_rows != whole) std::abort();
    }
  };
  return target;
}

/// An input is a message between processes, after its length, and then the memory that it names.
/// Each storage is an allocation of its own, so that a read past it is seen.
Target message_target() {
  namespace ipc = hodcart::detail::ipc;
  const auto as_input = [](const Value& value) {
    ipc::Encoded message = ipc::encode(value, std::nullopt);
    std::string memory;
    for (std::size_t i = 0; i < message.parts.size(); ++i) {
      const auto& [block, bytes] = message.parts[i];
      ipc::Encoded::set_reference(message.bytes.data(), i,
                                  {.offset = memory.size(), .bytes = bytes});
      memory.append(block->data, bytes);
    }
    const auto length = static_cast<std::uint32_t>(message.bytes.size());
    return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) +
           std::string(message.bytes.begin(), message.bytes.end()) + memory;
  };
  const auto receive = [](std::string_view input) {
    std::uint32_t length = 0;
    input.remove_prefix(input.copy(reinterpret_cast<char*>(&length), sizeof(length)));
    const std::string_view memory = input.substr(std::min<std::size_t>(length, input.size()));
    return ipc::decode(input.substr(0, length), [&](const ipc::Reference& place) {
      if (place.offset > memory.size() || place.bytes > memory.size() - place.offset) {
        throw Error("there is no such memory");
      }
      c10::Storage storage = hodcart::detail::allocate_storage(place.bytes);
      memory.copy(static_cast<char*>(storage.mutable_data()), place.bytes, place.offset);
      return storage;
    });
  };

  Target target;
  const at::Tensor table = at::arange(6, at::kFloat).view({2, 3});
  Value parameter = table.to(at::kComplexFloat).conj();
  hodcart::detail::mark_parameter(parameter, true);
  hodcart::detail::set_extras(parameter, Object("", {}, Dict{{"note", 1}}));
  List cycle;
  cycle.push_back(Tuple{cycle});
  std::vector<Value> values = seed_values();
  values.insert(
      values.end(),
      {parameter, cycle[0], hodcart::detail::nested_from_parts({table, table.t()}),
       at::quantize_per_channel(table, table.select(1, 1), at::arange(2), 0, at::kQUInt8)});
  for (const Value& value : values) {
    if (const auto input = unless_refused([&] { return as_input(value); })) {
      target.seeds.push_back(*input);
    }
  }
  cycle.clear();
  target.run = [=](std::string_view input) {
    const std::optional<Value> got = unless_refused([&] { return receive(input); });
    if (!got || has_huge_tensor(*got)) return;
    // A sender may make up an Object that no file can hold, so these only have to be safe.
    for (const Format format : formats) {
      unless_refused([&] { return serialize(*got, {.format = format}); });
    }
    if (const auto again = unless_refused([&] { return as_input(*got); })) receive(*again);
  };
  return target;
}

Target exif_target() {
  return {.seeds = {"Exif\0\0II*\0\b\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"s,
                    "MM\0*\0\0\0\b\0\1\1\x12\0\4\0\0\0\1\0\0\0\3"s},
          .run = [](std::string_view bytes) {
            const int orientation = hodcart::detail::orientation_in(bytes, bytes);
            if (orientation < 1 || orientation > 8) std::abort();
          }};
}

// The input is a tokenizer.json, a NUL, and a text. What decodes must be UTF-8.
Target tokenizer_target() {
  const std::string text = "\0I'll see 12 Cafe\u0301s  <s> \u4E2D\u6587\r\n aab"s;
  const std::string added = R"({"added_tokens":[{"content":"<s>","special":true,"lstrip":true},
      {"content":"ab","single_word":true,"rstrip":true}],)";
  const std::string bpe = R"("model":{"type":"BPE","ignore_merges":true,"byte_fallback":true,
      "unk_token":"?","vocab":{"a":0,"b":1,"ab":2,"aa":3,"?":4,"<0x20>":5},
      "merges":["a b",["a","a"]]}})";
  return {
      .seeds = {added + R"x("normalizer":{"type":"NFKC"},"pre_tokenizer":{"type":"Sequence",
          "pretokenizers":[{"type":"Split","pattern":{"Regex":"\\p{N}{1,3}|[^\\s\\p{L}]+"},
          "behavior":"Isolated"},{"type":"ByteLevel"}]},"decoder":{"type":"ByteLevel"},)x" +
                    bpe + text,
                added + R"("normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend",
          "prepend":"b"},{"type":"Replace","pattern":{"String":" "},"content":"a"}]},
          "pre_tokenizer":{"type":"Metaspace","replacement":"b"},"decoder":{"type":"Sequence",
          "decoders":[{"type":"ByteFallback"},{"type":"Fuse"},
          {"type":"Strip","content":"a","start":1,"stop":1}]},)" +
                    bpe + text,
                added + R"("normalizer":{"type":"BertNormalizer"},
          "pre_tokenizer":{"type":"BertPreTokenizer"},"decoder":{"type":"WordPiece","prefix":"#"},
          "post_processor":{"type":"BertProcessing","cls":["?",1],"sep":["?",1]},
          "model":{"unk_token":"?","continuing_subword_prefix":"#","max_input_chars_per_word":9,
          "vocab":{"a":0,"?":1,"#a":2,"#b":3}}})" +
                    text},
      .run = [](std::string_view bytes) {
        const std::string_view json = bytes.substr(0, bytes.find('\0'));
        const auto pipeline =
            unless_refused([&] { return hodcart::detail::text::Pipeline::read(json); });
        if (!pipeline) return;
        const auto decoded = unless_refused([&] {
          std::vector<std::int32_t> ids;
          const auto is_special = [&](std::string_view) { return bytes.size() % 2 == 0; };
          (*pipeline)->encode_in_template(bytes.substr(json.size()), {is_special}, ids);
          if (std::ranges::any_of(ids, [&](int id) { return id < 0 || id >= (*pipeline)->size(); }))
            std::abort();
          return (*pipeline)->decode(ids, /*skips_special=*/false);
        });
        if (decoded) hodcart::detail::text::check_utf8(*decoded);
      }};
}

Target data_target(void (*read)(std::string_view)) {
  return {.seeds = {}, .run = [read](std::string_view bytes) {
            unless_refused([&] {
              read(bytes);
              return true;
            });
          }};
}

Target named_target(std::string_view name) {
  if (name == "pickle") return pickle_target();
  if (name == "zip") return file_target({Format::torch, Format::torchscript});
  if (name == "legacy") return file_target({Format::torch_legacy});
  if (name == "t7") return file_target({Format::t7, Format::t7_ascii});
  if (name == "safetensors") return file_target({Format::safetensors});
  if (name == "message") return message_target();
  if (name == "npy") return npy_target();
  if (name == "model_index") return model_index_target();
  if (name == "token_index") return token_index_target();
  if (name == "tokenizer") return tokenizer_target();
  if (name == "exif") return exif_target();
  if (name == "table") return data_target(testing::read_text_table);
  if (name == "columnar") return data_target(testing::read_columnar_table);
  if (name == "sharded") return data_target(testing::read_sharded_checkpoint);
  if (name == "audio") return data_target(testing::read_audio);
  if (name == "image") return data_target(testing::read_image_as_its_own_mask);
  if (name == "coco") return data_target(testing::read_coco);
  std::cerr << "HODCART_FUZZ must be a target that docs/contributing.md lists\n";
  std::exit(2);
}

const Target& chosen_target() {
  const char* name = std::getenv("HODCART_FUZZ");
  static const Target target = named_target(name == nullptr ? "" : name);
  return target;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  int count = 0;
  for (const std::string& seed : chosen_target().seeds) {
    std::ofstream(corpus / ("seed-" + std::to_string(count++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Target& target = chosen_target();
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  target.run(bytes);
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
