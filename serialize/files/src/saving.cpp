#include "saving.hpp"

#include <ATen/ops/zeros.h>
#include <libdeflate.h>

#include <boost/container_hash/hash.hpp>
#include <hodcart/detail/accelerator.hpp>
#include <hodcart/detail/deferred.hpp>
#include <hodcart/detail/nodes.hpp>

#include "io/threads.hpp"
#include "key_path.hpp"
#include "tensor_data.hpp"

namespace hodcart::detail {
namespace {

void for_each_tensor(const Source& source, c10::function_ref<void(const at::Tensor&)> take) {
  if (source.elements.defined()) return take(source.elements);
  if (source.part == nullptr) return take(flat_view_of(source.storage, at::kByte));
  source.part->for_each_piece(take);
}

void read_source(const Source& source, TakeChunk take) {
  if (!source.elements.defined() && source.part == nullptr) {
    return for_each_chunk(source.storage, take);
  }
  for_each_tensor(source, [&](const at::Tensor& piece) { for_each_chunk(piece, take); });
}

bool is_in_cpu_memory(const Source& source) {
  return source.storage.device_type() == at::kCPU && !is_deferred(source.storage);
}

std::uint64_t sum_on_device(const Source& source) {
  const FetchStream fetching(source.storage.device());
  const at::Tensor total =
      at::zeros({}, at::TensorOptions(at::kLong).device(source.storage.device()));
  for_each_tensor(source, [&](const at::Tensor& piece) { add_words(piece, total); });
  return total.item<std::int64_t>();
}

std::uint64_t checksum_of(const Source& source) {
  if (is_deferred(source.storage)) return 0;
  if (!is_in_cpu_memory(source)) return sum_on_device(source);
  std::uint32_t crc = 0;
  read_source(source, [&](std::string_view chunk) {
    crc = libdeflate_crc32(crc, chunk.data(), chunk.size());
  });
  return crc;
}

std::size_t layout_hash(const at::Tensor& tensor) {
  auto hash = reinterpret_cast<std::size_t>(tensor.storage().unsafeGetStorageImpl());
  boost::hash_combine(hash, tensor.storage_offset());
  boost::hash_range(hash, tensor.sizes().begin(), tensor.sizes().end());
  boost::hash_range(hash, tensor.strides().begin(), tensor.strides().end());
  return hash;
}

}  // namespace

Saving::Saving(const Value& root, int file, const Progress& progress)
    : out(file, !progress ? Progress()
                          : [this, &progress](std::uint64_t done, std::uint64_t total) {
                              await_first_checksums();
                              progress(done, total);
                            }),
      root_(root),
      plan_(root) {}

void Saving::watch(const at::Tensor& tensor) { views_.push_back({tensor, layout_hash(tensor)}); }

Placed Saving::place(const at::Tensor& tensor) {
  watch(tensor);
  return plan_.place(tensor);
}

void Saving::add(Source source) {
  if (source.elements.defined()) watch(source.elements);
  is_all_on_cpu_ = is_all_on_cpu_ && source.storage.device_type() == at::kCPU;
  const std::uint64_t bytes = source.bytes();
  source_bytes_ += bytes;
  sources_.push_back({std::move(source), bytes});
}

// Another thread would not be on the caller's stream of an accelerator.
std::size_t Saving::threads() const {
  return is_all_on_cpu_ ? threads_for(source_bytes_, 16 << 20) : 1;
}

std::future<c10::Storage> Saving::start_reading(std::size_t number, std::launch policy) {
  const c10::Storage& deferred = sources_[number].source.storage;
  c10::Storage& buffer = deferred_buffers_.at(number % 2);
  if (!buffer || buffer.nbytes() < deferred.nbytes()) {
    buffer = {};
    buffer = allocate_storage(deferred.nbytes());
  }
  return std::async(policy, [deferred, buffer] {
    c10::Storage filled = borrowed_storage(buffer.mutable_data(), deferred.nbytes(), nullptr);
    read_deferred(deferred, filled);
    return filled;
  });
}

Source Saving::with_deferred_data(std::size_t number) {
  constexpr std::uint64_t least_to_read_ahead = 256 << 10;
  if (!next_deferred_.valid()) next_deferred_ = start_reading(number, std::launch::deferred);
  Source source = sources_[number].source;
  source.storage = next_deferred_.get();
  if (source.elements.defined()) source.elements = with_storage(source.elements, source.storage);

  const std::size_t next = number + 1;
  if (next < sources_.size() && is_deferred(sources_[next].source.storage) &&
      sources_[next].bytes >= least_to_read_ahead) {
    next_deferred_ = start_reading(next, std::launch::async | std::launch::deferred);
  }
  return source;
}

void Saving::take_first_checksums() {
  const auto take_all = [this] {
    for (Watched& watched : sources_) watched.first_sum = checksum_of(watched.source);
  };
  if (threads() == 1) return take_all();
  // It reads several times faster than the file is written, and so stays ahead.
  first_checksums_ = std::async(std::launch::async | std::launch::deferred, take_all);
  if (first_checksums_.wait_for(std::chrono::seconds(0)) == std::future_status::deferred) {
    await_first_checksums();
  }
}

void Saving::await_first_checksums() {
  if (first_checksums_.valid()) first_checksums_.get();
}

std::uint32_t Saving::write_next(TakeChunk take) {
  if (written_ == 0) take_first_checksums();
  Watched& watched = sources_.at(written_++);
  const c10::Storage& storage = watched.source.storage;
  if (watched.source.bytes() != watched.bytes) refuse_changed(storage);
  const void* memory = storage.data();
  const bool is_live = is_in_cpu_memory(watched.source);
  const Source source = is_deferred(storage) ? with_deferred_data(written_ - 1) : watched.source;
  read_source(source, [&](std::string_view chunk) {
    if (is_live) chunk = chunk_.assign(chunk);
    watched.written_crc = libdeflate_crc32(watched.written_crc, chunk.data(), chunk.size());
    take(chunk);
    if (storage.data() != memory) refuse_changed(storage);  // By the progress function.
  });
  return watched.written_crc;
}

void Saving::finish() {
  out.flush();
  await_first_checksums();
  for (const auto& [tensor, layout] : views_) {
    if (layout_hash(tensor) != layout) refuse_changed(tensor.storage());
  }
  for_each_index(sources_.size(), threads(), [&](std::size_t i, bool /*is_caller*/) {
    const auto& [source, bytes, first_sum, written_crc] = sources_[i];
    if ((is_in_cpu_memory(source) && written_crc != first_sum) ||
        checksum_of(source) != first_sum) {
      refuse_changed(source.storage);
    }
  });
}

void Saving::refuse_changed(const c10::Storage& storage) const {
  std::string key = "a tensor";
  for_each_leaf(root_, {.enters_once = true}, [&](const std::string& name, const Value& leaf, Met) {
    if (leaf.kind() != Value::Kind::tensor || name.empty() || key.starts_with('"')) return;
    const at::Tensor& tensor = held_tensor(leaf);
    if (tensor.has_storage() && tensor.storage().is_alias_of(storage)) key = quote(name);
  });
  fail_changed(key,
               " changed while it was being saved; to save beside a running trainer, use "
               "hodcart::Checkpoints, or give the job hodcart::copy(state)");
}

}  // namespace hodcart::detail
