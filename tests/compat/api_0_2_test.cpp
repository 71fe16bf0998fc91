// A program written for release 0.2. Later releases must build and pass it unedited.

#include <ATen/Context.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim.h>
#include <unistd.h>

#include <hodcart/channel.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/params.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tar_shards.hpp>
#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;

namespace {

std::shared_ptr<Dataset> counting(std::int64_t size) {
  return make_dataset(size, {{"n", at::kLong, {}}}, [](Row& row) {
    row.uninitialized_span<std::int64_t>("n")[0] = row.index() + 100 * row.epoch();
  });
}

int number_at(const Dataset& dataset, std::int64_t index) {
  return example(dataset, index)["n"].as<at::Tensor>().item<int>();
}

class Backwards : public DatasetWrapper {
 public:
  explicit Backwards(std::shared_ptr<const Dataset> inner)
      : DatasetWrapper(std::move(inner), Role::select) {}

 protected:
  std::int64_t inner_index(std::int64_t index) const noexcept override {
    return inner().size() - 1 - index;
  }
};

}  // namespace

TEST_CASE("0.2: futures, loops and channels") {
  Pool pool({.workers = 2, .exit_timeout = 10s});
  std::vector<Future<int>> futures;
  futures.push_back(pool.submit([] { return 1; }).then([](int n) { return n + 1; }));
  futures.push_back(pool.background().submit([] { return 3; }));
  CHECK(futures[wait_any(futures)].wait_for(1s));
  const std::vector<int> all = when_all(std::move(futures)).get();
  CHECK(all == std::vector{2, 3});
  std::atomic<std::int64_t> covered = 0;
  pool.parallel_for(0, 9, [&](std::int64_t begin, std::int64_t end) { covered += end - begin; });
  CHECK(covered == 9);

  const Channel<Dict> channel(4, Handoff::copy);
  CHECK((channel.send(Dict{{"n", 1}}) && channel.try_send(Dict{{"n", 2}}) &&
         channel.send_for(Dict{{"n", 3}}, 1s)));
  CHECK((channel.try_receive() && channel.receive_for(1s)));
  channel.close();
  std::int64_t sum = 0;
  for (const Batch& batch :
       batches(channel, {{"n", at::kLong}}, {.batch_size = 2, .max_wait = 5ms})) {
    sum += batch["n"].sum().item<int>();
  }
  CHECK((sum == 3 && channel.closed() && channel.drained() && !channel.receive()));
}

TEST_CASE("0.2: processes") {
  const std::string name = "compat-" + std::to_string(getpid());
  const Inbox inbox(
      name, {.on_leave = [](const Departure& sender) {
        CHECK((sender.pid > 0 && sender.cause == Departure::Cause::closed && sender.error.empty()));
      }});
  const Outbox outbox(name, {.connect_timeout = 1s, .capacity = 2});
  const Loader loader(counting(4), {.batch_size = 4, .allocator = shared_allocator()});
  outbox.send(share(loader.batch(0, 0).tensors()));
  CHECK(outbox.send_for(copy(to_shared(shared_empty({2}, at::kFloat))), 1s));
  CHECK(testing::total((*inbox.receive())["n"].as<at::Tensor>()) == 6);
  CHECK(is_shared(inbox.receive_for(1s)->as<at::Tensor>()));
  inbox.close();
  CHECK(inbox.drained());
}

TEST_CASE("0.2: datasets compose") {
  const auto ten = counting(10);
  CHECK(number_at(*concat({ten, std::make_shared<Backwards>(ten)}), 10) == 9);
  CHECK(split_indices(4, {0.5, 0.5}, {.seed = 1, .strata = {0, 0, 1, 1}, .groups = {}})[0].size() ==
        2);
  const auto doubled = transform(ten, ten->fields(), [](const Dict& in, Row& out) {
    out.tensor("n").copy_(in["n"].as<at::Tensor>() * 2);
  });
  const auto shifted =
      make_dataset(5, ten->fields(), [=](Row& row) { row.fill_from(*doubled, row.index() + 1); });
  CHECK(number_at(*shifted, 2) == 6);
  const auto blend = mix({{ten, 0.7}, {shifted, 0.3}}, {.size = 64,
                                                        .seed = 1,
                                                        .changes = {{.from = 0, .weights = {0, 1}}},
                                                        .source_field = "source"});
  CHECK(testing::total(Loader(blend, {.batch_size = 64}).batch(0, 0)["source"]) == 64);

  const Sampler firsts{.batches = 2,
                       .draw = [](std::int64_t /*epoch*/, std::int64_t batch,
                                  Random& /*random*/) { return std::vector{batch}; },
                       .fingerprint = "firsts"};
  const Loader sampled(ten, {.sampler = firsts,
                             .allow_empty_batches = true,
                             .transform = [](Dict& tensors, Random& /*random*/) {
                               tensors.set("m", tensors["n"]);
                             }});
  CHECK(testing::total(sampled.batch(1, 1)["m"]) == 101);
}

TEST_CASE("0.2: tokens and tables") {
  const testing::Folder folder;
  const auto documents =
      token_files({folder.write("t.bin", "ab.c.")}, {.dtype = at::kByte, .separator = '.'});
  const auto rows = packed(documents, {.length = 6,
                                       .packing = Packing::whole,
                                       .padding = 0,
                                       .tokens = "tokens",
                                       .labels = "",
                                       .others = {}});
  const Batch row = Loader(rows).batch(0, 0);
  CHECK((row["targets"].numel() == 6 && testing::total(row["positions"]) == 4));
  CHECK((attention_mask(row["segments"]).dim() == 4 &&
         cumulative_lengths(row["segments"]).numel() == 4));

  const auto table = table_files({folder.write("t.csv", "1,5;;cat;7\n2,5;4;dog;8\n")},
                                 {.columns = {"kind", "id"},
                                  .stack = {{"x", {"a", "b"}}},
                                  .dtypes = {{"x", at::kFloat}},
                                  .nulls = {{"b", -1}},
                                  .classes = {{"kind", {}}},
                                  .cache_bytes = 1 << 24,
                                  .text = {"id"},
                                  .delimiter = ';',
                                  .decimal_point = ',',
                                  .header_line = {},
                                  .names = {"a", "b", "kind", "id"}});
  const Loader loader(table, {.batch_size = 2, .order = Order::streamed, .lanes = 1});
  CHECK((testing::total(loader.batch(0, 0)["x"]) == 7 && table->classes("kind").at(1) == "dog"));
}

TEST_CASE("0.2: pictures") {
  const testing::Folder folder;
  std::filesystem::create_directory(folder / "cat");
  const std::string white = "P2 2 2 255 255 255 255 255\n";
  const auto picture = folder.write("cat/1.pgm", white);
  const ImageOptions options{
      .size = {8, 6},
      .crop = Crop::random,
      .channels = 1,
      .vertical_flip = true,
      .short_side = {8, 12},
      .padding = 1,
      .fill = {0, 0, 0},
      .mask_fill = 255,
      .upright_targets = false,
      .augment = {
          color_jitter({.brightness = 0.4, .contrast = 0.4, .saturation = 0.2, .hue = {-0.1, 0.1}},
                       0.8),
          random_grayscale(0.2), gaussian_blur({.kernel_size = 3, .sigma = {0.1, 2}}, 0.5),
          random_rotation(15),
          random_affine(
              {.degrees = 15, .translate = {0.1, 0.1}, .interpolation = Interpolation::bilinear}),
          rand_augment({.operations = 2, .magnitude = 9}), trivial_augment(), random_erasing(0.1),
          [](at::Tensor& image, Random& /*random*/) { image.bitwise_not_(); }}};
  const Loader loader(
      image_files({picture, picture}, {0, 1}, options),
      {.batch_size = 2,
       .transform =
           mixup_cutmix({.classes = 3, .mixup_alpha = 0.2, .cutmix_alpha = 1, .smoothing = 0.1})});
  CHECK((loader.batch(0, 0)["image"].size(3) == 6 && loader.batch(0, 0)["label"].size(1) == 3));
  CHECK(ImageFolder(folder / "", {.crop = Crop::letterbox},
                    {.classes = {"ant", "cat"}, .extensions = {".pgm"}})
            .label(0) == 1);

  const ImageOptions own{.crop = Crop::own_size};
  const auto boxed =
      make_dataset(1, {image_field(own), {"boxes", at::kFloat, {1, 4}}}, [&](Row& row) {
        row.tensor("boxes").copy_(
            decode_with_geometry(white, own, row).boxes(at::arange(4, at::kFloat).view({1, 4})));
      });
  CHECK(testing::total(example(*boxed, 0)["boxes"].as<at::Tensor>()) == 5);
  CHECK(mask_field(options).name == "mask");
  CHECK(images_with_masks(folder / "cat", folder / "cat", own,
                          {.names = {"1"}, .picture_suffix = "", .mask_suffix = ""})
            ->size() == 1);
  const auto coco = coco_boxes(
      folder / "cat",
      folder.write("coco.json", R"({"annotations": [], "categories": [{"id": 4, "name": "cat"}],
    "images": [{"id": 1, "file_name": "1.pgm", "width": 2, "height": 2}]})"));
  CHECK((coco->classes().at(0) == "cat" && coco->category_ids().at(0) == 4));

  const auto shard = std::filesystem::path(__FILE__).parent_path() / "stored/shard.tar";
  const TarShardOptions reading{
      .index = {}, .progress = {}, .cache_bytes = {}, .dots_in_keys = false, .numbers = {}};
  CHECK(decoded_images(tar_shards({shard}, {"txt"}, reading), "txt", options)->size() == 2);
  CHECK(ImageShards({shard}, options,
                    {.picture = "txt", .label = "cls", .classes = {}, .shards = reading})
            .label(1) == 5);
}

TEST_CASE("0.2: a whole run, and NumPy") {
  const testing::Folder folder;
  torch::nn::Linear model(2, 1);
  torch::optim::RMSprop optimizer(model->parameters());
  torch::optim::StepLR scheduler(optimizer, 2);
  const at::Generator& generator = at::globalContext().defaultGenerator(at::kCPU);
  load_state_dict(optimizer, state_dict(optimizer, *model), *model, {.strip_prefix = ""});
  load_state_dict(scheduler, state_dict(scheduler));
  load_state_dict(generator, state_dict(generator));

  save(Dict{{"net", state_dict(*model)}, {"note", "dropped"}}, folder / "run.npz",
       {.format = Format::npz, .tensors_only = true});
  const ParamsReport report =
      load_params(*model, folder / "run.npz",
                  {.rename = [](const std::string& name) { return name.substr(4); }});
  CHECK(report.missing.empty());
}
