#include <cstdio>
#include <fstream>
#include <hodcart/files.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/vision.hpp>

#include "epochs.hpp"

// It needs <cstdio> first.
#include <jpeglib.h>

namespace bench {
namespace {

namespace data = torch::data;

constexpr int batch_size = 64;
const hodcart::ImageOptions training{.size = 224,
                                     .crop = hodcart::Crop::random_resized,
                                     .flip = true,
                                     .mean = {0.485, 0.456, 0.406},
                                     .std = {0.229, 0.224, 0.225}};

at::Tensor decode_jpeg(const std::filesystem::path& path) {
  // From memory, libjpeg-turbo stays on its fast path; from a FILE it mostly does not.
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&jpeg, TRUE);
  jpeg_start_decompress(&jpeg);
  at::Tensor pixels = at::empty({jpeg.output_height, jpeg.output_width, 3}, at::kByte);
  for (auto* row = pixels.data_ptr<std::uint8_t>(); jpeg.output_scanline < jpeg.output_height;
       row += 3 * jpeg.output_width) {
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_decompress(&jpeg);
  jpeg_destroy_decompress(&jpeg);
  return pixels;
}

at::Tensor random_crop(const at::Tensor& pixels) {
  hodcart::Random& random = thread_random();
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        random.uniform(0.08, 1) * static_cast<double>(pixels.size(0) * pixels.size(1));
    const double ratio = std::exp(random.uniform(std::log(0.75), std::log(4.0 / 3)));
    const std::int64_t height = std::llround(std::sqrt(area / ratio));
    const std::int64_t width = std::llround(std::sqrt(area * ratio));
    if (height > pixels.size(0) || width > pixels.size(1)) continue;
    return pixels.narrow(0, random.integer(0, pixels.size(0) - height + 1), height)
        .narrow(1, random.integer(0, pixels.size(1) - width + 1), width);
  }
  return pixels;
}

/// It resizes and flips bytes in channels-last order, where ATen has its vector kernel.
class IdiomaticPhotos : public data::datasets::Dataset<IdiomaticPhotos> {
 public:
  explicit IdiomaticPhotos(const hodcart::ImageFolder& files) : files_(&files) {}

  [[nodiscard]] std::optional<std::size_t> size() const override { return files_->size(); }
  data::Example<> get(std::size_t index) override {
    const at::Tensor crop = random_crop(decode_jpeg(files_->path(index))).contiguous();
    at::Tensor image =
        at::_upsample_bilinear2d_aa(crop.unsqueeze(0).permute({0, 3, 1, 2}), {224, 224}, false)[0]
            .contiguous();
    if (thread_random().bernoulli()) image = image.flip(2);
    return {image.to(at::kFloat).div_(255), at::scalar_tensor(files_->label(index), at::kLong)};
  }

 private:
  const hodcart::ImageFolder* files_;
};

std::shared_ptr<hodcart::Dataset> photos_of(const Request& request,
                                            const hodcart::ImageOptions& options) {
  const std::string& data = request.text("data");
  if (data.ends_with(".parquet")) {
    return hodcart::decoded_images(
        hodcart::table_files({data}, {.columns = {"image.bytes", "label"}}), "image.bytes",
        options);
  }
  if (data.ends_with(".tar.gz"))
    return std::make_shared<hodcart::ImageShards>(std::vector<std::filesystem::path>{data},
                                                  options);
  return std::make_shared<hodcart::ImageFolder>(data, options);
}

/// Hides that a dataset is constant, so that each epoch's time holds all of its own work.
class NoPrefetchBetweenLoops final : public hodcart::DatasetWrapper {
 public:
  explicit NoPrefetchBetweenLoops(std::shared_ptr<const Dataset> dataset)
      : DatasetWrapper(std::move(dataset), Role::select) {}
  [[nodiscard]] bool is_constant() const override { return false; }
};

hodcart::Loader photo_loader(std::shared_ptr<const hodcart::Dataset> photos,
                             hodcart::LoaderOptions options = {.batch_size = batch_size}) {
  options.order = hodcart::Order::shuffled;
  options.workers = 2;
  return hodcart::Loader(std::make_shared<NoPrefetchBetweenLoops>(std::move(photos)),
                         std::move(options));
}

Measurements first_and_second(const std::function<Measurements(int epoch)>& time_epoch) {
  const double first = time_epoch(0).at("rate");
  Measurements second = time_epoch(1);
  second["first_rate"] = first;
  return second;
}

Measurements run_epoch(const Request& request) {
  hodcart::ImageOptions options = training;
  options.scaled_decode = request.contender() == "hodcart, scaled";
  options.cache_bytes = request.contender() == "hodcart, cached" ? std::int64_t{2} << 30 : 0;
  if (request.contender().starts_with("hodcart")) {
    const hodcart::Loader loader = photo_loader(photos_of(request, options));
    return first_and_second([&](int epoch) { return time_epochs(loader, epoch, 1); });
  }
  const hodcart::ImageFolder files(request.text("data"));
  const auto loader =
      libtorch_loader(IdiomaticPhotos(files)
                          .map(data::transforms::Normalize<>(options.mean, options.std))
                          .map(data::transforms::Stack<>()),
                      batch_size);
  return first_and_second([&](int /*epoch*/) { return time_libtorch_epochs(*loader, 1); });
}

Measurements photo_epoch(const Request& request) {
  Measurements measured;
  const double peak = peak_mib_of([&] { measured = run_epoch(request); });
  measured["peak"] = peak;
  return measured;
}

Measurements classification_epoch(const Request& request) {
  constexpr std::int64_t classes = 1000;
  hodcart::ImageOptions options = training;
  hodcart::LoaderOptions mixing{.batch_size = batch_size};
  const bool is_plain = request.contender() == "hodcart, plain";
  if (!is_plain) {
    options.augment = {hodcart::trivial_augment(), hodcart::random_erasing(0.1)};
    mixing.transform = hodcart::mixup_cutmix({.classes = classes});
  }
  const hodcart::Loader loader = photo_loader(photos_of(request, options), mixing);
  return first_and_second([&](int epoch) {
    Consumer consumer;
    return consumer.report(seconds_of([&] {
      for (const hodcart::Batch& batch : loader.epoch(epoch))
        consumer.take(batch[0], is_plain ? batch[1] : batch[1].argmax(1));
    }));
  });
}

Measurements segmentation_epoch(const Request& request) {
  hodcart::ImageOptions options = training;
  options.size = 480;
  options.crop = hodcart::Crop::random;
  options.short_side = {260, 1040};
  const hodcart::Loader loader =
      photo_loader(hodcart::images_with_masks(request.text("data"), request.text("masks"), options),
                   {.batch_size = 8});
  return first_and_second([&](int epoch) {
    Consumer consumer;
    return consumer.report(seconds_of([&] {
      for (const hodcart::Batch& batch : loader.epoch(epoch))
        consumer.take(batch[0], batch[1].select(2, 240).select(1, 240).contiguous());
    }));
  });
}

Measurements views_epoch(const Request& request) {
  const auto files = hodcart::ImageFolder(request.text("data")).encoded();
  std::vector<hodcart::ImageView> views{{"image", training}};
  for (int i = 1; i < request.number("views"); ++i) views.push_back({std::to_string(i), training});
  const hodcart::Loader loader =
      photo_loader(views.size() == 1 ? hodcart::decoded_images(files, "image", training)
                                     : hodcart::image_views(files, "image", views),
                   {.batch_size = 16});
  return first_and_second([&](int epoch) { return time_epochs(loader, epoch, 1); });
}

Measurements cifar_epoch(const Request& request) {
  const auto pixels = hodcart::load(request.text("data")).as<at::Tensor>();
  hodcart::ImageOptions options = training;
  options.size = 32;
  options.crop = hodcart::Crop::random;
  options.padding = 4;
  const auto examples =
      hodcart::tensor_dataset({{"x", pixels}, {"label", at::arange(pixels.size(0)) % 10}});
  const hodcart::Loader loader =
      photo_loader(hodcart::decoded_images(examples, "x", options), {.batch_size = 128});
  return first_and_second([&](int epoch) { return time_epochs(loader, epoch, 1); });
}

Measurements open_coco(const Request& request) {
  std::int64_t pictures = 0;
  const double seconds =
      seconds_of([&] { pictures = hodcart::coco_boxes(".", request.text("data"))->size(); });
  return {{"milliseconds", 1e3 * seconds}, {"pictures", pictures}};
}

Measurements scaled_error(const Request& request) {
  hodcart::ImageOptions options{.crop = hodcart::Crop::random_resized};
  const at::Tensor exact = photo_loader(photos_of(request, options)).batch(0, 0)[0];
  options.scaled_decode = true;
  const at::Tensor levels =
      (photo_loader(photos_of(request, options)).batch(0, 0)[0] - exact).abs() * 255;
  return {{"largest", levels.max().item<double>()}, {"mean", levels.mean().item<double>()}};
}

Measurements open_folder(const Request& request) {
  return {{"milliseconds", 1e3 * seconds_of([&] {
                             require(hodcart::ImageFolder(request.text("data")).size() ==
                                         request.number("files"),
                                     "all files are found");
                           })}};
}

}  // namespace

Trials image_trials() {
  return {{"photo_epoch", photo_epoch},
          {"classification_epoch", classification_epoch},
          {"segmentation_epoch", segmentation_epoch},
          {"views_epoch", views_epoch},
          {"cifar_epoch", cifar_epoch},
          {"open_coco", open_coco},
          {"scaled_error", scaled_error},
          {"open_folder", open_folder}};
}

}  // namespace bench
