#include <ATen/Parallel.h>
#include <fcntl.h>
#include <torch/nn/module.h>
#include <torch/serialize.h>
#include <unistd.h>

#include <fstream>
#include <hodcart/detail/descriptor.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/params.hpp>
#include <hodcart/pool.hpp>
#include <nlohmann/json.hpp>

#include "trial.hpp"

namespace bench {
namespace {

using hodcart::detail::Descriptor;
using Tensors = std::vector<at::Tensor>;

void flush_to_disk(const std::filesystem::path& path) {
  for (const auto& each : {path, path.parent_path()}) {
    require(fsync(Descriptor(open(each.c_str(), O_RDONLY)).get()) == 0,
            "the file reaches the disk");
  }
}

void write_plain(const Tensors& tensors, const std::string& path) {
  const Descriptor file(open(path.c_str(), O_CREAT | O_WRONLY, 0666));
  for (const at::Tensor& tensor : tensors) {
    require(std::cmp_equal(write(file.get(), tensor.const_data_ptr(), tensor.nbytes()),
                           tensor.nbytes()),
            "all is written");
  }
}

// It gets hodcart's allocator, with huge pages, so that it stays the floor.
Tensors read_plain(const std::string& path, std::int64_t count, std::int64_t bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY));
  Tensors tensors(count);
  for (at::Tensor& tensor : tensors) {
    tensor = hodcart::detail::flat_view_of(hodcart::detail::allocate_storage(bytes), at::kFloat);
    require(read(file.get(), tensor.mutable_data_ptr(), bytes) == bytes, "all is read");
  }
  return tensors;
}

std::string name_of(std::size_t index) { return "layer" + std::to_string(index) + ".weight"; }

// Each contender gets the container that it is made for, built before the clock starts.
std::function<void()> saver(const std::string& contender, const Tensors& tensors,
                            const std::string& path) {
  if (contender.starts_with("hodcart")) {
    hodcart::Dict named;
    for (const at::Tensor& tensor : tensors) named.set(name_of(named.size()), tensor);
    return [=] { hodcart::save(named, path); };
  }
  c10::Dict<std::string, at::Tensor> named;
  for (const at::Tensor& tensor : tensors) named.insert(name_of(named.size()), tensor);
  return [=] {
    if (contender == "plain I/O") {
      write_plain(tensors, path);
    } else if (contender == "torch::save") {
      torch::save(tensors, path);
    } else {
      const std::vector<char> bytes = torch::pickle_save(named);
      std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
    }
    flush_to_disk(path);
  };
}

Tensors load_with(const std::string& contender, const std::string& path, std::int64_t count,
                  std::int64_t bytes) {
  if (contender == "plain I/O") return read_plain(path, count, bytes);
  Tensors tensors;
  if (contender.starts_with("hodcart")) {
    for (const auto& [name, tensor] :
         hodcart::load(path, {.mmap = contender == "hodcart, mapped"}).as<hodcart::Dict>()) {
      tensors.push_back(tensor.as<at::Tensor>());
    }
  } else if (contender == "torch::save") {
    torch::load(tensors, path);
  } else {
    std::vector<char> whole(std::filesystem::file_size(path));
    std::ifstream(path, std::ios::binary).read(whole.data(), std::ssize(whole));
    for (const auto& entry : torch::pickle_load(whole).toGenericDict())
      tensors.push_back(entry.value().toTensor());
  }
  return tensors;
}

Measurements save_and_load(const Request& request) {
  const std::int64_t count = request.number("tensors");
  const std::int64_t bytes = request.number("bytes");
  const std::string& path = request.text("path");
  // As in a program that sets nothing.
  at::set_num_threads(request.contender() == "hodcart, 1 thread" ? 1 : hodcart::available_cpus());
  Tensors tensors(count);
  for (std::int64_t i = 0; i < count; ++i) tensors[i] = at::full({bytes / 4}, i, at::kFloat);

  Measurements measured;
  auto save = saver(request.contender(), tensors, path);
  warm_free_memory(count * bytes * 5 / 4);  // For the page cache.
  measured["save_memory"] = peak_mib_of([&] { measured["save"] = 1e3 * seconds_of(save); });
  save = nullptr;
  tensors.clear();
  warm_free_memory(count * bytes * 5 / 4);
  const double peak = peak_mib_of([&] {
    measured["load"] =
        1e3 * seconds_of([&] { tensors = load_with(request.contender(), path, count, bytes); });
  });
  measured["load_memory"] = std::max(peak - static_cast<double>(count * bytes) / (1 << 20), 0.0);

  require(std::ssize(tensors) == count, "every tensor comes back");
  for (std::int64_t i = 0; i < count; ++i) {
    require(tensors[i].const_data_ptr<float>()[bytes / 4 - 1] == static_cast<float>(i),
            "the values come back");
  }
  std::filesystem::remove(path);
  flush_to_disk(std::filesystem::path(path).parent_path());
  return measured;
}

/// Returns what to load: the one file, or the folder of shards.
std::filesystem::path write_weights(const hodcart::Dict& state, const std::filesystem::path& folder,
                                    const std::string& extension, std::size_t shards) {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  const auto file_of = [&](std::size_t shard) {
    return "model" + std::to_string(shard) + extension;
  };
  std::vector<hodcart::Dict> parts(shards);
  nlohmann::json index;
  for (std::size_t done = 0; const auto& [name, tensor] : state) {
    const std::size_t shard = done++ * shards / state.size();
    parts[shard].set(name, tensor);
    index["weight_map"][name.as<std::string>()] = file_of(shard);
  }
  for (std::size_t shard = 0; shard < shards; ++shard)
    hodcart::save(parts[shard], folder / file_of(shard));
  if (shards == 1) return folder / file_of(0);
  std::ofstream(folder / ("model" + extension + ".index.json")) << index;
  return folder;
}

Measurements load_weights(const Request& request) {
  const std::int64_t count = request.number("tensors");
  const std::int64_t bytes = request.number("bytes");
  at::set_num_threads(hodcart::available_cpus());
  torch::nn::Module module;
  for (std::int64_t i = 0; i < count; ++i) {
    module.register_buffer("w" + std::to_string(i), at::full({bytes / 4}, i + 1, at::kFloat));
  }
  const auto path = write_weights(hodcart::state_dict(module), request.text("path"),
                                  request.text("extension"), request.number("shards"));
  const auto require_values = [&](const hodcart::Value& state) {
    for (std::int64_t i = 0; i < count; ++i) {
      const auto tensor = state["w" + std::to_string(i)].as<at::Tensor>();
      require(tensor.const_data_ptr<float>()[bytes / 4 - 1] == static_cast<float>(i + 1),
              "the values come back");
    }
  };

  Measurements measured;
  hodcart::Value loaded;
  warm_free_memory(count * bytes * 5 / 4);
  measured["load"] = 1e3 * seconds_of([&] { loaded = hodcart::load(path); });
  require_values(std::exchange(loaded, {}));

  for (const at::Tensor& buffer : module.buffers()) buffer.zero_();
  warm_free_memory(count * bytes * 5 / 4);
  measured["memory"] = peak_mib_of([&] {
    measured["load_params"] = 1e3 * seconds_of([&] { hodcart::load_params(module, path); });
  });
  require_values(hodcart::state_dict(module));
  std::filesystem::remove_all(request.text("path"));
  return measured;
}

}  // namespace

void warm_free_memory(std::size_t bytes) {
  std::memset(hodcart::detail::allocate_storage(bytes).mutable_data(), 1, bytes);
}

Trials file_trials() { return {{"save_and_load", save_and_load}, {"load_weights", load_weights}}; }

}  // namespace bench
