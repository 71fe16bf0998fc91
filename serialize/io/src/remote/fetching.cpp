#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/machine.hpp>
#include <hodcart/detail/remote.hpp>

#include "fetcher.hpp"
#include "remote_file.hpp"
#include "stores.hpp"

namespace hodcart::detail {

void prefetch(const File& file, std::int64_t offset, std::int64_t bytes) {
  const std::shared_ptr<RemoteObject>& object = file.remote();
  if (!object) return;
  remote::want_pages_soon(object,
                          object->pages_for(offset, std::min(bytes, remote::most_read_ahead())));
}

void stop_reading_ahead(const File& file) {
  if (file.remote()) file.remote()->reads_ahead = false;
}

void Fetching::add(const std::shared_ptr<RemoteObject>& object, std::int64_t offset,
                   std::int64_t bytes) {
  if (!object) return;
  is_remote = true;
  if (!list_) list_ = std::make_shared<WantList>();
  bytes_ += remote::want_pages(list_, {object, object->pages_for(offset, bytes)});
}

void Fetching::want(const File& file, std::int64_t offset, std::int64_t bytes) {
  add(file.remote(), offset, bytes);
}

void Fetching::want_example(const File& file, std::int64_t offset, std::int64_t bytes) {
  if (!file.remote()) return;
  stop_reading_ahead(file);
  file.remote()->is_read_by_example = true;
  add(file.remote(), offset, bytes);
}

void Fetching::want_file(const std::string& path) {
  if (!is_address(path)) return;
  is_remote = true;
  if (const auto object = remote::listed_object(path)) add(object, 0, object->version.size);
}

bool Fetching::is_first_time(const void* source, std::size_t block) {
  return blocks_.emplace(source, block).second;
}

std::int64_t Fetching::most_bytes_ahead() {
  static const std::int64_t most =
      std::min<std::int64_t>(disk_cache_space() / 8 / ranks_on_machine(), 512 << 20);
  return most;
}

}  // namespace hodcart::detail
