// From an address to its store, and what that has said of its files.

#include "stores.hpp"

#include <hodcart/detail/remote.hpp>
#include <set>

#include "remote_file.hpp"

namespace hodcart::detail {
namespace remote {
namespace {

using StoreClock = std::chrono::steady_clock;

constinit std::atomic<bool> is_any_store_open = false;
constinit std::atomic<int> questions_round = 0;

/// Where the part of an address ends that names its store.
std::size_t end_of_store(const std::string& address) {
  const auto next_slash = [&](std::size_t after) {
    return after == std::string::npos ? after : address.find('/', after + 1);
  };
  std::size_t end = address.find('/', address.find("://") + 3);
  if (!address.starts_with("hf://")) return std::min(end, address.size());
  if (address.starts_with("hf://datasets/") || address.starts_with("hf://spaces/"))
    end = next_slash(end);
  if (end == std::string::npos)
    fail("an address on the Hub is hf://OWNER/NAME/PATH or hf://datasets/OWNER/NAME@REVISION/PATH");
  end = next_slash(end);
  if (std::string_view(address).substr(0, end).ends_with("@refs"))
    end = next_slash(next_slash(end));
  return std::min(end, address.size());
}

/// Something that a store has said.
template <class T>
struct Said {
  [[nodiscard]] bool is_newer_than(std::chrono::seconds age) const {
    return round == questions_round.load() && StoreClock::now() - time < age;
  }

  T what;
  int round = questions_round.load();
  StoreClock::time_point time = StoreClock::now();
};

class Stores final : public FileSystem {
 public:
  // It is never destroyed, because a static dataset may outlive it.
  static Stores& all() {
    static auto* const stores = new Stores;
    return *stores;
  }

  // A file that was listed stays that version, however long ago that was.
  [[nodiscard]] std::unique_ptr<const OpenFile> open(const std::string& path) const override {
    std::optional<StoreEntry> entry;
    std::optional<Location> location;
    try {
      location.emplace(location_of(path));
      entry = find(*location, /*any_age=*/true);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::unsupported) throw;
      fail_system(error.what());  // A refusal or a missing bucket is no fault of an example's.
    }
    if (!entry) fail_not_found("cannot open it: there is no such file (404)");
    if (entry->is_folder) fail("it is a folder, not a file");
    return open_object(
        std::make_shared<RemoteObject>(location->store, location->key, entry->version));
  }

  [[nodiscard]] FileStatus status(const std::string& path) const override {
    const Location location = location_of(path);
    const std::optional<StoreEntry> entry = find(location, /*any_age=*/false, path.ends_with('/'));
    if (!entry) return {};
    if (entry->is_folder) return {FileStatus::Kind::folder};
    return {FileStatus::Kind::file, file_version_of(location.store, entry->version)};
  }

  [[nodiscard]] std::vector<FolderEntry> list(const std::string& folder) const override {
    std::vector<FolderEntry> entries;
    const auto listed = listing(location_of(folder), /*only_some=*/false);
    for (const auto& [name, entry] : *listed) entries.push_back({name, entry.is_folder});
    return entries;
  }

  [[nodiscard]] std::string absolute(const std::string& path) const override {
    return public_path(path);
  }
  [[nodiscard]] std::string resolved(const std::string& path) const override {
    return path.substr(0, path.find_last_not_of('/') + 1);
  }

  [[nodiscard]] std::shared_ptr<RemoteObject> listed(const std::string& path) const {
    const Location location = location_of(path);
    std::unique_lock lock(mutex_);
    const bool is_new = location.store.has_folders() &&
                        !listings_.contains(location.folder().id()) &&
                        tried_.insert(location.folder().id()).second;
    lock.unlock();
    if (is_new) static_cast<void>(listing(location.folder(), /*only_some=*/false));
    const auto entry = remembered(location, /*any_age=*/true).value_or(std::nullopt);
    if (!entry || entry->is_folder) return nullptr;
    return std::make_shared<RemoteObject>(location.store, location.key, entry->version);
  }

  /// Has a new dataset find the files below that address as they are now.
  void forget_below(const std::string& address) {
    const std::size_t end = end_of_store(address);
    std::string key = address.substr(std::min(end + 1, address.size()));
    key.erase(key.find_last_not_of('/') + 1);
    const std::lock_guard lock(mutex_);
    const auto known = stores_.find(address.substr(0, end));
    if (known == stores_.end()) return;
    const ObjectId first{known->second.get(), key};
    const ObjectId last{known->second.get(), key + '\xff'};
    entries_.erase(entries_.lower_bound(first), entries_.lower_bound(last));
    listings_.erase(listings_.lower_bound(first), listings_.lower_bound(last));
    tried_.erase(tried_.lower_bound(first), tried_.lower_bound(last));
  }
  /// The same for files that no dataset has listed, but only named.
  void forget_named() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
    for (const ObjectId& folder : std::exchange(tried_, {})) listings_.erase(folder);
  }

  /// Gives a name for a web server with its password and a query, which shows neither.
  std::string hide(std::string origin, const std::string& query) {
    const std::size_t host = origin.find("://") + 3;
    const std::lock_guard lock(mutex_);
    if (const auto real = real_origins_.find(origin); real != real_origins_.end())
      origin = real->second;
    const auto [known, is_new] = hidden_names_.try_emplace({origin, query});
    if (!is_new) return known->second;
    known->second = concat(origin.substr(0, host), "url-", hidden_names_.size(), '@',
                           origin.substr(std::max(origin.rfind('@') + 1, host)));
    real_origins_[known->second] = origin;
    stores_[known->second] = web_store(origin, query);
    return known->second;
  }
  [[nodiscard]] bool has(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    return real_origins_.contains(name);
  }

 private:
  using ObjectId = std::pair<const Store*, std::string>;
  using Entry = std::optional<StoreEntry>;

  struct Location {
    [[nodiscard]] ObjectId id() const { return {&store, key}; }
    [[nodiscard]] Location folder() const {
      return {store, key.substr(0, std::max<std::size_t>(key.rfind('/') + 1, 1) - 1)};
    }
    [[nodiscard]] std::string name() const { return key.substr(key.rfind('/') + 1); }

    Store& store;
    std::string key;
  };

  [[nodiscard]] Location location_of(const std::string& given) const {
    check_thread_is_running();
    check_path(given);
    is_any_store_open = true;
    const std::string address = public_path(given);
    const std::size_t end = end_of_store(address);
    std::string key = address.substr(std::min(end + 1, address.size()));
    if (!is_web_address(address)) key.erase(key.find_last_not_of('/') + 1);
    return {store_at(address.substr(0, end)), std::move(key)};
  }

  [[nodiscard]] Store& store_at(const std::string& root) const {
    std::unique_lock lock(mutex_);
    if (const auto known = stores_.find(root); known != stores_.end()) return *known->second;
    lock.unlock();
    const std::string name = root.substr(root.find("://") + 3);
    std::unique_ptr<Store> made = root.starts_with("s3:")   ? s3_store(name)
                                  : root.starts_with("hf:") ? hub_store(name)
                                                            : web_store(root, "");
    lock.lock();
    Store& store = *stores_.try_emplace(root, std::move(made)).first->second;
    lock.unlock();  // A store that came second has a lock of its own to destroy.
    return store;
  }

  /// Nothing, if the store has to be asked.
  [[nodiscard]] std::optional<Entry> remembered(const Location& location, bool any_age) const {
    using namespace std::chrono_literals;
    const std::lock_guard lock(mutex_);
    const auto alone = entries_.find(location.id());
    const auto folder =
        location.key.empty() ? listings_.end() : listings_.find(location.folder().id());
    const bool is_listed = folder != listings_.end() &&
                           (alone == entries_.end() || alone->second.time < folder->second.time);
    if (is_listed) {
      const auto entry = folder->second.what->find(location.name());
      const bool is_there = entry != folder->second.what->end();
      if (!(any_age && is_there) && !folder->second.is_newer_than(600s)) return std::nullopt;
      return is_there ? Entry(entry->second) : Entry();
    }
    if (alone == entries_.end() ||
        (!(any_age && alone->second.what) && !alone->second.is_newer_than(60s)))
      return std::nullopt;
    return std::make_optional(alone->second.what);
  }

  [[nodiscard]] Entry find(const Location& location, bool any_age,
                           bool must_be_folder = false) const {
    if (const std::optional<Entry> known = remembered(location, any_age)) return *known;
    Store& store = location.store;
    // A pattern's folder will be listed anyway.
    const bool is_pattern = location.name().find_first_of("*?") != std::string::npos;
    if (!location.key.empty() && store.has_folders() && (!store.finds_files() || is_pattern)) {
      const auto folder = listing(location.folder(), /*only_some=*/false);
      const auto entry = folder->find(location.name());
      return entry == folder->end() ? Entry() : entry->second;
    }
    Entry entry;
    if (!store.has_folders() || (!location.key.empty() && !must_be_folder)) {
      if (auto version = store.find(location.key)) entry = {false, std::move(*version)};
    }
    if (!entry && store.has_folders() &&
        (!listing(location, /*only_some=*/true)->empty() || location.key.empty()))
      entry = {.is_folder = true};
    const std::lock_guard lock(mutex_);
    if (entry || !must_be_folder) entries_.insert_or_assign(location.id(), Said<Entry>{entry});
    return entry;
  }

  [[nodiscard]] std::shared_ptr<const StoreListing> listing(const Location& folder,
                                                            bool only_some) const {
    std::unique_lock lock(mutex_);
    const auto known = listings_.find(folder.id());
    if (known != listings_.end() && known->second.is_newer_than(std::chrono::seconds(600)))
      return known->second.what;
    lock.unlock();
    auto listed = std::make_shared<const StoreListing>(folder.store.list(folder.key, only_some));
    lock.lock();
    if (!only_some)
      listings_.insert_or_assign(folder.id(), Said<std::shared_ptr<const StoreListing>>{listed});
    return listed;
  }

  mutable ForkSafeMutex mutex_;  // It guards all that follows.
  mutable std::map<std::string, std::unique_ptr<Store>> stores_;
  std::map<std::pair<std::string, std::string>, std::string> hidden_names_;
  std::map<std::string, std::string> real_origins_;  // By those names.
  mutable std::map<ObjectId, Said<Entry>> entries_;
  mutable std::map<ObjectId, Said<std::shared_ptr<const StoreListing>>> listings_;
  mutable std::set<ObjectId> tried_;  // Folders that `listed` has asked for.
};

}  // namespace

const FileSystem& stores() { return Stores::all(); }

std::shared_ptr<RemoteObject> listed_object(const std::string& address) try {
  return Stores::all().listed(address);
} catch (const Error&) {
  return nullptr;
}

}  // namespace remote

bool is_web_address(std::string_view path) {
  return path.starts_with("https://") || path.starts_with("http://");
}

bool has_used_stores() { return remote::is_any_store_open.load(std::memory_order_relaxed); }

namespace {

std::string without_secrets(const std::string& path) {
  if (!is_web_address(path)) return path;
  const std::string origin(remote::origin_of(path));
  const std::size_t query = std::min(path.find('?'), path.size());
  remote::Stores& stores = remote::Stores::all();
  if (query == path.size() && (origin.find('@') == std::string::npos || stores.has(origin)))
    return path;
  return stores.hide(origin, path.substr(query)) +
         path.substr(origin.size(), query - origin.size());
}

}  // namespace

// Each address of a list has a password and a query of its own.
std::string public_path(const std::string& path) {
  std::string shown;
  std::size_t start = 0;
  for (std::size_t end = path.find("::"); end != std::string::npos;
       end = path.find("::", end + 1)) {
    if (!is_address(std::string_view(path).substr(end + 2))) continue;
    shown += without_secrets(path.substr(start, end - start)) + "::";
    start = end + 2;
  }
  return shown + without_secrets(path.substr(start));
}

std::string given_path(const std::string& path) {
  std::string shown = public_path(path);
  if (!is_address(path)) return shown;
  ++remote::questions_round;
  remote::Stores::all().forget_below(shown);
  return shown;
}

void forget_named_objects() {
  if (has_used_stores()) remote::Stores::all().forget_named();
}

}  // namespace hodcart::detail
