#include "object.hpp"

#include <algorithm>
#include <hodcart/detail/hashing.hpp>

namespace hodcart::detail {

RemoteObject::RemoteObject(remote::Store& own_store, std::string own_key,
                           remote::ObjectVersion own_version)
    : store(own_store),
      key(std::move(own_key)),
      version(std::move(own_version)),
      name(Hasher().add(store.identity(), key).text() +
           Hasher().add(version.size, version.tag).text()) {}

remote::Pages RemoteObject::pages_for(std::int64_t offset, std::int64_t bytes) const {
  if (offset < 0 || offset >= version.size || bytes <= 0) return {};
  const std::int64_t unit = is_read_by_example.load() ? store.least_bytes() : 1;
  const std::int64_t first = offset / unit * unit;
  const std::int64_t end =
      (offset + std::min(bytes, version.size - offset) + unit - 1) / unit * unit;
  return remote::Pages::around(first, std::min(end, version.size) - first);
}

std::pair<std::int64_t, std::int64_t> RemoteObject::note_read(std::int64_t offset,
                                                              std::int64_t bytes,
                                                              std::int64_t most_ahead) {
  constexpr std::int64_t longest_gap = 1 << 20;  // A tar's index passes over the members.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !reads_ahead.load()) return {};
  auto* stream = std::ranges::find_if(streams_, [&](const Stream& each) {
    return offset >= each.start && offset >= each.end - longest_gap &&
           offset <= each.end + std::max(longest_gap, bytes);
  });
  if (stream == streams_.end()) *--stream = {offset, offset, offset};
  std::rotate(streams_.begin(), stream, stream + 1);
  Stream& own = streams_.front();
  own.end = std::max(own.end, offset + bytes);
  const std::int64_t window = std::min(4 * (own.end - own.start), most_ahead);
  ++own.reads;
  if (own.reads < 3 || own.fetched > own.end + window / 2) return {};
  const std::int64_t from = std::max(own.fetched, own.end);
  return {from, own.fetched = own.end + window};
}

}  // namespace hodcart::detail
