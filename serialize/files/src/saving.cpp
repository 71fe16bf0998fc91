#include "saving.hpp"

#include <ATen/Parallel.h>
#include <libdeflate.h>

#include <boost/container_hash/hash.hpp>
#include <hodcart/detail/nodes.hpp>

#include "key_path.hpp"
#include "tensor_data.hpp"

namespace hodcart::detail {
namespace {

void read_source(const Source& source, TakeChunk take) {
  if (source.elements.defined()) return for_each_chunk(source.elements, take);
  if (source.part == nullptr) return for_each_chunk(source.storage, take);
  source.part->for_each_piece([&](const at::Tensor& piece) { for_each_chunk(piece, take); });
}

std::uint32_t checksum_of(const Source& source) {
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
int Saving::threads() const {
  constexpr std::uint64_t least_for_a_thread = 16 << 20;
  constexpr int most_threads = 8;
  if (!is_all_on_cpu_ || source_bytes_ < 2 * least_for_a_thread) return 1;
  return std::min<std::uint64_t>(source_bytes_ / least_for_a_thread,
                                 std::min(at::get_num_threads(), most_threads));
}

void Saving::take_first_checksums() {
  const auto take_all = [this] {
    for (Watched& watched : sources_) watched.first_crc = checksum_of(watched.source);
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
  read_source(watched.source, [&](std::string_view live) {
    chunk_.assign(live);
    watched.written_crc = libdeflate_crc32(watched.written_crc, chunk_.data(), chunk_.size());
    take(chunk_);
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
  const int count = threads();
  const auto check_share = [&](int thread) {
    for (std::size_t i = thread; i < sources_.size(); i += count) {
      const auto& [source, bytes, first_crc, written_crc] = sources_[i];
      if (written_crc != first_crc || checksum_of(source) != first_crc) {
        refuse_changed(source.storage);
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (int thread = 1; thread < count; ++thread) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, check_share, thread));
  }
  check_share(0);
  for (std::future<void>& helper : helpers) helper.get();
}

void Saving::refuse_changed(const c10::Storage& storage) const {
  std::string key = "a tensor";
  for_each_leaf(root_, {.enters_once = true}, [&](const std::string& name, const Value& leaf, Met) {
    if (leaf.kind() != Value::Kind::tensor || name.empty() || key.starts_with('"')) return;
    const at::Tensor& tensor = held_tensor(leaf);
    if (tensor.has_storage() && tensor.storage().is_alias_of(storage)) key = quote(name);
  });
  fail(key,
       " changed while it was being saved; to save beside a running trainer, give the job "
       "hodcart::copy(state)");
}

}  // namespace hodcart::detail
