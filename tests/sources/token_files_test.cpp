#include "sources/documents.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

Documents read_all(const std::shared_ptr<Dataset>& dataset) {
  Documents documents;
  for (const Batch& batch : Loader(dataset).epoch(0))
    documents.push_back(elements(batch["tokens"]));
  return documents;
}

std::string llm_c(std::int64_t magic, std::int64_t version, std::int64_t count) {
  return raw<std::int32_t>({magic, version, count}) + std::string(1012, '\0');
}

std::string npy(const std::string& type, const std::string& shape) {
  const std::string text =
      "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
  return "\x93NUMPY\x01" + std::string(1, '\0') + raw<std::uint16_t>({std::ssize(text)}) + text;
}

}  // namespace

TEST_CASE("every kind of file gives its documents, with a separator as their last token") {
  const Folder folder;
  const Indices tokens{9, 1, 2, 9, 9, 3};
  const Documents cut{{9}, {1, 2, 9}, {9}, {3}};
  const std::string content =
      GENERATE_REF(raw<std::uint16_t>(tokens), llm_c(20240520, 1, 6) + raw<std::uint16_t>(tokens),
                   llm_c(20240801, 7, 6) + raw<std::uint32_t>(tokens),
                   "LITPKDS" + raw<std::int64_t>({1}) + '\x04' + raw<std::int64_t>({6}) +
                       raw<std::int32_t>(tokens),
                   npy("<i8", "(6,)") + raw<std::int64_t>(tokens));
  const auto file = folder.write("a", content);
  const auto empty = folder.write("empty", "");
  const TokenFileOptions ending{.dtype = at::kUInt16, .separator = 9, .separator_begins = false};
  CHECK(read_all(token_files({empty, file, empty}, ending)) == cut);
  CHECK(read_all(token_files({file, file}, {.dtype = at::kUInt16})) == Documents{tokens, tokens});
  const auto rows = packed(token_files({file, empty, file}, ending), {.length = 4});
  CHECK(gather(Loader(rows).epoch(0), "targets") ==
        Indices{-100, 2, 9, -100, -100, -100, -100, 2, 9, -100, -100, -100});

  const Documents documents{{}, {5, 6, 7}, {}, {8}, {}};
  write_megatron(folder, "m.v1", documents);
  for (const char* name : {"m.v1.idx", "m.v1.bin", "m.v1"})
    CHECK(read_all(token_files({folder / name})) == documents);
  CHECK(token_files({write_megatron(folder, "none", {})})->size() == 0);
}

TEST_CASE("a bad token file is an error that names it and the cause") {
  const Folder folder;
  const auto open = [&](const std::string& bytes, TokenFileOptions options = {}) {
    return token_files({folder.write("a.bin", bytes)}, options);
  };
  CHECK_ERROR(argument, "a.bin: it has no header", open("abcd"));
  CHECK_ERROR(damaged, "a.bin: its 3 bytes", open("abc", {.dtype = at::kUInt16}));
  CHECK_ERROR(argument, "none is the separator 50256",
              open("abc", {.dtype = at::kByte, .separator = 50256}));
  CHECK_ERROR(damaged, "counts 3 tokens, but it holds 2", open(llm_c(20240520, 1, 3) + "abcd"));
  CHECK_ERROR(unsupported, "not float32", open(npy("<f4", "(1,)") + "abcd"));
  CHECK_ERROR(unsupported, "one dimension", open(npy("|u1", "(2, 2)") + "abcd"));
  CHECK_ERROR(not_found, "missing.idx", token_files({folder / "missing.idx"}));

  const auto index = write_megatron(folder, "m", {{1, 2}, {3, 4}, {5, 6}});
  const std::string whole = bytes_of(index);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 0x10);
    (void)folder.write("m.idx", damaged);
    const auto rows = [&] { return Loader(packed(token_files({index}), {.length = 2})); };
    check_contains(message_of([&] { (void)read_all(token_files({index})); }), "m.");
    check_contains(message_of([&] { (void)gather(rows().epoch(0), "tokens"); }), "m.");
  }
  (void)folder.write("m.idx", whole);
  const auto opened = token_files({index});
  CHECK(read_all(opened).size() == 3);
  std::filesystem::resize_file(folder / "m.bin", 10);
  CHECK_ERROR(damaged, "m.bin: it is cut short", token_files({index}));
  CHECK_ERROR(changed, "m.bin: it has been changed", read_all(opened));
}

TEST_CASE("a separator begins a document in llm.c's files, and in others if asked") {
  const Folder folder;
  const Indices tokens{4, 9, 1, 2, 9, 9, 3, 9};
  const std::string header = GENERATE(llm_c(20240801, 7, 8), "");
  TokenFileOptions options{.dtype = at::kUInt32, .separator = 9};
  if (header.empty()) options.separator_begins = true;
  const auto documents =
      token_files({folder.write("a", header + raw<std::uint32_t>(tokens))}, options);
  CHECK(read_all(documents) == Documents{{4}, {9, 1, 2}, {9}, {9, 3}, {9}});
  for (const std::int64_t length : {1, 2, 4, 8}) {
    CHECK(gather(Loader(packed(documents, {.length = length})).epoch(0), "targets") ==
          Indices{-100, 1, 2, -100, -100, 3, -100, -100});
  }
}

TEST_CASE("a file of another format or dtype is not read as tokens") {
  const Folder folder;
  const auto open = [&](const std::string& bytes,
                        TokenFileOptions options = {.dtype = at::kUInt16}) {
    return token_files({folder.write("a.bin", bytes)}, options);
  };
  const Indices tokens{500, 6, 50256, 7, 8, 50256, 41, 300};
  const std::string narrow = raw<std::uint16_t>(tokens);
  const std::string chunk = raw<std::uint32_t>({2, 16, 24, 32}) + narrow;
  CHECK_ERROR(unsupported, "litdata's or MosaicML's, whose items begin at byte 16", open(chunk));
  CHECK(read_all(open(chunk, {.dtype = at::kUInt16, .header_bytes = 16})) == Documents{tokens});
  CHECK_ERROR(unsupported, "gzip", open("\x1f\x8b\x08\x08" + narrow));
  CHECK_ERROR(unsupported, "zstd", open("\x28\xb5\x2f\xfd" + narrow));
  CHECK_ERROR(unsupported, ".pt and .npz", open("PK\3\4" + narrow, {}));
  CHECK_ERROR(unsupported, "it is text", open(std::string(32, 'a') + std::string(32, ' ')));
  CHECK_ERROR(argument, "it has the token", open(narrow, {.dtype = at::kUInt32}));
  CHECK_ERROR(argument, "it has the token -", open(narrow, {.dtype = at::kShort}));
  CHECK_ERROR(argument, "every second token",
              open(raw<std::uint32_t>(tokens), {.dtype = at::kUInt16, .separator = 50256}));
  CHECK_ERROR(argument, "every second token", open(raw<std::int64_t>(tokens), {.dtype = at::kInt}));
  CHECK_ERROR(argument, "no token is the separator 2",
              open(narrow, {.dtype = at::kUInt16, .separator = 2}));
  CHECK(token_files({folder.write("b.bin", narrow), folder.write("c.bin", narrow.substr(0, 4))},
                    {.dtype = at::kUInt16, .separator = 50256})
            ->size() == 4);
}
