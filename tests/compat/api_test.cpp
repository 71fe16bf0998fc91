// A program written for the first release. Later releases must build and pass it unedited.

#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <boost/asio/use_future.hpp>
#include <hodcart/asio.hpp>
#include <hodcart/parallel_batch_loader.hpp>
#include <hodcart/params.hpp>
#include <hodcart/pickle.hpp>
#include <hodcart/vision.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

class Squares : public Dataset {
 public:
  std::int64_t size() const override { return 1000; }
  void expect(std::int64_t /*index*/) const noexcept override {}
  std::vector<Field> fields() const override {
    return {{.name = "image",
             .dtype = at::kFloat,
             .shape = {1, 2, 2},
             .extent = Extent::fixed,
             .padding = 0,
             .channels_last = false},
            {"label", at::kLong, {}},
            {"tokens", at::kLong, {9}, Extent::padded},
            {"boxes", at::kFloat, {-1, 4}, Extent::ragged}};
  }
  void fill(Row& row) const override {
    std::ranges::fill(row.span<float>(0), row.random().uniform());
    row.span<std::int64_t>("label")[0] = row.index();
    row.resize(2, row.random().integer(1, 9));
    row.resize("boxes", {2, 4});
    row.tensor(2).fill_(row.random().bernoulli(0.5));
    row.tensor("boxes").fill_(row.random().normal(0, 1) + row.random().uniform(0, 1));
  }
};

class Label {
 public:
  explicit Label(int number) : number_(number) {}
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

template <>
struct hodcart::Codec<Label> {
  static auto encode(const Label& label) { return std::tuple(label.number()); }
  static Label decode(std::tuple<int> parts) { return Label(std::get<0>(parts)); }
};

TEST_CASE("a checkpoint of the first release resumes where it stopped") {
  const Value checkpoint = load(std::filesystem::path(__FILE__).parent_path() / "checkpoint.pt");
  torch::nn::Linear model(2, 1);
  torch::optim::Adam optimizer(model->parameters());
  load_state_dict(*model, checkpoint["model"]);
  load_state_dict(optimizer, checkpoint["optimizer"]);
  CHECK(model->weight.equal(at::tensor({0.5F, -1.0F}).view({1, 2})));
  CHECK(state_dict(optimizer)["state"][0]["step"].as<at::Tensor>().item<int>() == 1);

  const Loader loader(std::make_shared<Squares>(),
                      {.batch_size = 3, .order = Order::shuffled, .seed = 7});
  const Batch next = *loader.epoch(1, checkpoint["position"]).begin();
  for (const char* field : {"image", "label", "tokens"}) {
    CHECK(next[field].equal(checkpoint["next batch"][field].as<at::Tensor>()));
  }
}

TEST_CASE("values and messages") {
  const at::Tensor x = at::ones({2});
  Message message = pack(Handoff::copy, share(x), copy(x), Label(3));
  CHECK_FALSE(message.empty());
  const auto [shared, copied, label] = unpack<at::Tensor, at::Tensor, Label>(std::move(message));
  CHECK((shared.is_same(x) && copied.equal(x) && label.number() == 3));

  List list{1, "a", Bytes{"b"}, TypedStorage{x.storage(), at::kFloat}};
  list.push_back(Tuple{true, 0.5});
  list.insert(0, Object("m.C", Tuple{1}, Dict{{"k", x}}));
  list.set(1, Value());
  list.erase(2);
  CHECK((list.size() == 5 && list[1].is_none() && list[2].kind() == Value::Kind::bytes &&
         list.is(list)));
  auto object = list[0].as<Object>();
  object.set_state(object.args());
  CHECK((object.class_name() == "m.C" && object.state()[0].as<int>() == 1));

  Dict dict{{"a", 1}};
  dict.set("b", 2);
  CHECK((dict.erase("a") && dict.contains("b") && dict.get("b") &&
         dict.begin()->second.as<int>() == 2));
  const Hash hash;
  hash.set(1, 1);
  hash.update(1, [](Value old) { return old.as<int>() + 1; });
  CHECK((hash.contains(1) && hash.get(1) && hash[1].as<int>() == 2 &&
         hash.items().size() == hash.size() && hash.erase(1)));
  const Vec vec{3};
  vec.push_back(1);
  vec.insert(0, 2);
  vec.set(3, 4);
  vec.resize(3);
  vec.sort();
  vec.update(0, [](Value old) { return old; });
  CHECK((vec.concat(",", 0, 2) == "1,2" && vec.remove(0).as<int>() == 1 && vec.pop_back() &&
         vec.get(0).as<int>() == 2));
  const AtomicCounter counter;
  counter.set(1);
  CHECK((counter.inc() == 1 &&
         counter.update([](std::int64_t n) { return 2 * n; }) == counter.get()));
}

TEST_CASE("the pool") {
  int done = 0;
  Pool pool({.workers = 2,
             .handoff = Handoff::share,
             .init = [](int) {},
             .capacity = 8,
             .intra_op_threads = 1,
             .trace = {}});
  pool.addjob(job([](int n) { return n; }, 1), [&](int n) { done += n; });
  pool.worker(1).addjob([] { return this_stop_token().stop_requested(); });
  CHECK(
      (pool.acceptsjob() && pool.hasjob() && pool.dojob() && pool.isrunning() && !pool.haserror()));
  pool.synchronize();
  Future<int> future = pool.submit(this_worker);
  future.wait();
  CHECK((future.valid() && future.ready() && future.get() < pool.workers()));
  const WorkerLocal<int> local = pool.local([](int worker) { return worker; });
  CHECK(pool.broadcast([local] { return *local; }) == std::vector{local.at(0), local.size() - 1});
  for (const int n : pool.map(std::vector{1, 2}, [](int n) { return n; })) done += n;
  done += async_addjob(pool, [] { return 1; }, boost::asio::use_future).get();
  boost::asio::post(executor(pool), [] { throw JobCancelled(); });
  CHECK_THROWS_AS(pool.synchronize(), JobError);
  pool.cancel();
  pool.terminate();
  const PoolStats stats = pool.stats();
  CHECK((done == 5 && stats.jobs > stats.cancelled && stats.queue_high_water > 0 &&
         stats.bytes_shared + stats.bytes_copied == 0));
  CHECK(stats.workers[0].busy_seconds + stats.workers[0].idle_seconds > 0);
  CHECK(available_cpus() > 0);
}

TEST_CASE("the loader") {
  const auto squares = std::make_shared<Squares>();
  const Loader loader(squares, {.batch_size = 4,
                                .order = Order::block_shuffled,
                                .seed = 7,
                                .workers = 2,
                                .drop_last = false,
                                .shard = {.rank = 0, .world_size = 1},
                                .pool = nullptr,
                                .prefetch = 2,
                                .prefetch_next_epoch = true,
                                .weights = {},
                                .block_size = 8,
                                .blocks_mixed = 2,
                                .on_error = OnError::skip,
                                .max_skipped = 1,
                                .on_skip = [](const SkippedExample&) {},
                                .pin_memory = false,
                                .device = at::kCPU});
  const Batch batch = loader.batch(0, loader.size() - 1);
  CHECK((batch.size() == 4 && batch.indices().size() == 4 && batch.lengths("tokens").numel() == 4 &&
         batch.list("boxes").size() == 4));
  CHECK(loader.epoch(0, batch.position()).size() == 0);
  CHECK(loader.stats().examples == 4);
  CHECK(subset(split(tensor_dataset({{"x", at::ones({4})}}), {0.5, 0.5}, 1)[0], {1})->size() == 1);
  CHECK_THROWS_AS(Loader(make_dataset(1, {image_field({}, "photo")},
                                      [](Row& row) { decode_image("", {}, row, 0); }))
                      .batch(0, 0),
                  ExampleError);

  ParallelBatchLoader ported(
      squares, squares,
      {.training_batch_size = 2, .evaluation_batch_size = 3, .threads = 0, .seed = 1});
  ported.training();
  ported.evaluate();
  ported.set_batch_size(500);
  CHECK((!ported.is_training() &&
         ported.num_batches() * ported.batch_size() == ported.num_examples()));
  CHECK(ported.get_batch(0).size() == ported.next().size());
}

TEST_CASE("images and files") {
  const testing::Folder folder;
  std::filesystem::create_directory(folder / "cat");
  const auto picture = folder.write("cat/1.jpg", "");
  const ImageOptions options{.size = 8,
                             .crop = Crop::center,
                             .flip = true,
                             .mean = {0, 0, 0},
                             .std = {1, 1, 1},
                             .dtype = at::kByte,
                             .channels_last = true,
                             .scale = {0.5, 1},
                             .ratio = {1, 1},
                             .center_fraction = 1,
                             .exif_orientation = false,
                             .scaled_decode = true,
                             .max_pixels = 100,
                             .cache_bytes = 1};
  const ImageFolder photos(folder / "", options);
  CHECK((photos.classes().at(photos.label(0)) == "cat" && photos.path(0) == picture));
  CHECK_THROWS_AS(ImageShards({picture}, options), Error);

  torch::nn::Linear model(2, 1);
  save_params(*model, folder / "m",
              {.format = Format::safetensors, .metadata = {{"a", "b"}}, .progress = {}});
  const Value loaded =
      load(folder / "m",
           {.mmap = true, .device = at::kCPU, .progress = [](std::uint64_t, std::uint64_t) {}});
  CHECK(metadata(loaded).at("a") == "b");
  save(deserialize(serialize(state_dict(*model), {.format = Format::t7_ascii})), folder / "m");
  const ParamsReport report =
      load_params(*model, folder / "m", {.strict = false, .strip_prefix = "module."});
  CHECK((report.missing.empty() && report.unexpected.empty() && report.misshapen.empty()));

  std::vector<at::Tensor> table;
  const std::string pickled = pickle(from_ivalue(to_ivalue(model->bias)), table);
  std::stringstream raw;
  write_raw(raw, unpickle(pickled, table).as<at::Tensor>());
  CHECK(read_raw(raw, model->bias).equal(model->bias));
}
