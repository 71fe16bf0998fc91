#pragma once

// What the rest of hodcart tells the file layer, so that reads from a store seldom wait. For a
// local file, all of it does nothing.

#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/file.hpp>

namespace hodcart::detail {

class WantList;

/// Whether it begins with a scheme, as in "s3://".
bool is_address(std::string_view path);
/// Whether it is https:// or http://, where there are no folders to list.
bool is_web_address(std::string_view path);
/// Whether this process has looked into any store.
bool has_used_stores();

/// The same file by a name that is safe to show: an address loses its password and its query,
/// which are remembered for the requests.
std::string public_path(const std::string& path);
/// The same for a path that a user has just given. What the stores have said so far of their files
/// is asked for again.
std::string given_path(const std::string& path);
/// For a manifest, which may name objects in any store. Those are asked for again.
void forget_named_objects();

/// Starts to fetch bytes that are about to be read.
void prefetch(const File& file, std::int64_t offset, std::int64_t bytes);
/// Says that reads which follow each other are no sign of what will be read next.
void stop_reading_ahead(const File& file);

/// What one loop will read, in that order. It is fetched into the disk cache while this lives. One
/// thread owns it.
class Fetching {
 public:
  void want(const File& file, std::int64_t offset, std::int64_t bytes);
  /// The same for the few bytes of one example, which some stores give only in larger pieces.
  void want_example(const File& file, std::int64_t offset, std::int64_t bytes);
  void want_file(const std::string& path);
  /// True only once for each block of a source.
  bool is_first_time(const void* source, std::size_t block);

  /// In all.
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  /// How far ahead of the reads it may be, so that nothing is evicted before its turn.
  [[nodiscard]] static std::int64_t most_bytes_ahead();

  /// Whether any of it lies in a store, even if it need not be fetched.
  bool is_remote = false;

 private:
  void add(const std::shared_ptr<RemoteObject>& object, std::int64_t offset, std::int64_t bytes);

  std::shared_ptr<WantList> list_;
  std::int64_t bytes_ = 0;
  boost::unordered_flat_set<std::pair<const void*, std::size_t>> blocks_;
};

}  // namespace hodcart::detail
