// A program written for release 0.3, and what that release stored. Later releases must build and
// pass it unedited.

#include <hodcart/audio.hpp>
#include <hodcart/checkpoints.hpp>
#include <hodcart/file_dataset.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tokenizer.hpp>
#include <hodcart/vision.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

std::filesystem::path stored_by_0_3(const std::string& name) {
  return std::filesystem::path(__FILE__).parent_path() / "stored/0_3" / name;
}

std::shared_ptr<Dataset> stored_documents() {
  return tokenized(table_files({stored_by_0_3("texts.jsonl")}), "text",
                   Tokenizer(stored_by_0_3("tokenizer.json")), {.end_token = ""});
}

Loader loader_of_0_3(const std::string& name) {
  LoaderOptions options{.batch_size = 3, .order = Order::shuffled, .seed = 7};
  const auto documents = stored_documents();
  if (name == "mix") {
    const auto parts = split_by(documents, "id", {0.5, 0.5}, /*seed=*/1);
    return Loader(mix({{parts[0], 2}, {parts[1], 1}}), options);
  }
  if (name == "packed") {
    return Loader(
        packed(documents, {.length = 4, .packing = Packing::whole, .too_long = TooLong::truncate}),
        options);
  }
  if (name == "audio") {
    const auto clips = concat(std::vector(9, file_dataset({stored_by_0_3("clip.wav")})));
    const auto audio =
        decoded_audio(clips, "bytes", {.seconds = 0.001, .window = AudioWindow::random});
    return Loader(select_fields(audio, {"audio"}), options);
  }
  options.order = Order::streamed;
  if (name == "budget") options.max_tokens = 12;
  return Loader(documents, options);
}

}  // namespace

TEST_CASE("a checkpoint of 0.3 opens, and its positions go on to the same batches") {
  const testing::Folder folder;
  std::filesystem::copy(stored_by_0_3("run"), folder / "run",
                        std::filesystem::copy_options::recursive);
  Checkpoints run(folder / "run", {.keep = 1, .shard = Shard{}});
  const std::optional<Checkpoint> last = run.latest();
  REQUIRE((last && last->step == 5));
  set_random_state(last->own);
  CHECK(random_state().kind() == last->own.kind());
  for (const char* name : {"mix", "packed", "audio", "budget", "streamed"}) {
    INFO(name);
    const Value stored = last->state[name];
    std::size_t count = 0;
    for (const Batch& batch : loader_of_0_3(name).epoch(1, stored["position"])) {
      for (const auto& [field, tensor] : stored["batches"][count].as<Dict>())
        CHECK(batch.tensors()[field].as<at::Tensor>().equal(tensor.as<at::Tensor>()));
      ++count;
    }
    CHECK(count == stored["batches"].as<List>().size());
  }
  run.save(6, Dict{}, random_state());
  run.wait();
  CHECK(run.latest()->step == 6);
}

TEST_CASE("0.3's maps, passes and tables") {
  const testing::Folder folder;
  static_cast<void>(folder.write(
      "a.csv", "id,city,price,file\n1,Ely,$1,a.csv\n2,Rome,-,a.csv\n3,Ely,$3,a.csv\n"));
  const auto table = table_files({folder / "*.csv"}, {.nulls = {{"price", 0}},
                                                      .classes = {{"city", {"other", "Ely"}}},
                                                      .missing = {"-"},
                                                      .units = {"$"},
                                                      .hash = {{"id", 1000}},
                                                      .unknown = {{"city", 0}}});
  const auto priced = filter(table, [](const Example& in) { return in.number("price") > 0; },
                             {.cache = folder / "cache"});
  const auto sized = with_fields(
      with_files(priced, "file", "bytes", folder / ""), {{"size", at::kLong, {}}},
      [](const Example& in, Row& out) {
        out.span<std::int64_t>("size")[0] = std::ssize(in.text("bytes")) + in.integer("city");
      },
      {.version = "1"});
  const auto kept = cached(select_fields(sized, {"size", "file"}), folder / "cache");
  CHECK(column(kept, "size").equal(at::full({2}, 65, at::kLong)));

  const Loader loader(zip({kept, rename_fields(select_fields(priced, {"id"}), {{"id", "bucket"}})}),
                      {.batch_size = 2});
  const Batch batch = *loader.epoch(0, loader.epoch(0).position()).begin();
  CHECK(batch.texts("file") == std::vector<std::string_view>{"a.csv", "a.csv"});
  CHECK(batch.values("file").numel() == batch.offsets("file")[2].item<int>());
  CHECK(batch["bucket"].size(0) == 2);
  CHECK_ERROR(not_found, "absent", find_files({folder / "absent*"}));
}

TEST_CASE("0.3's sources of one's own, views and chats") {
  const File file(stored_by_0_3("texts.jsonl"));
  const auto decode = [file](BlockWriter& out) {
    out.add([&](Row& row) { row.set_text("start", file.read(0, 5)); });
  };
  const auto starts = block_source({text_field("start")},
                                   {{.file = file, .examples = 1, .bytes = 5, .decode = decode}});
  CHECK(Loader(starts).batch(0, 0).texts("start")[0] == R"({"id")");

  const auto pixels = tensor_dataset({{"x", at::ones({1, 4, 4, 3}, at::kByte)}});
  const Dict views =
      example(*image_views(pixels, "x", {{"a", {.size = 2}}, {"b", {.size = 3}}}), 0);
  CHECK(views["b"].as<at::Tensor>().size(2) == 3);

  const Tokenizer tokenizer(stored_by_0_3("tokenizer.json"));
  CHECK(tokenizer.decode(tokenizer.encode("a b")) == "a b");
  CHECK_ERROR(argument, "<|im_", chat_prompt({{"user", "a"}}, tokenizer, ChatFormat::chatml()));
  CHECK(whisper_mel(128).n_mels == 128);
}
