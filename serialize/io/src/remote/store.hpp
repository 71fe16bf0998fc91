#pragma once

// A store of another kind is one more Store, and a line in `store_at`.

#include "http.hpp"

namespace hodcart::detail::remote {

/// One version of a file in a store.
struct ObjectVersion {
  std::int64_t size = 0;
  /// It changes with the content.
  std::string tag{};
};

struct StoreEntry {
  bool is_folder = false;
  ObjectVersion version{};
};
using StoreListing = std::map<std::string, StoreEntry, std::less<>>;

/// A bucket, a repository or a host. A key is a path in it, with no slash at either end. Any thread
/// may use it, and it is never destroyed.
class Store {
 public:
  virtual ~Store() = default;

  /// Whether `find` can tell more cheaply than the listing of the key's folder.
  [[nodiscard]] virtual bool finds_files() const { return true; }
  [[nodiscard]] virtual bool has_folders() const { return true; }
  /// Nothing, if no file has that key.
  [[nodiscard]] virtual std::optional<ObjectVersion> find(const std::string& key) = 0;
  /// Empty, if there is no such folder. With `only_some`, it may stop after its first request.
  [[nodiscard]] virtual StoreListing list(const std::string& folder, bool& only_some) = 0;
  /// A call for the bytes of exactly that version, which lacks only its range and its end.
  [[nodiscard]] virtual HttpCall reading(const std::string& key, const ObjectVersion& version) = 0;
  /// Throws Error with the meaning of an answer that is no success.
  [[noreturn]] virtual void refuse(const HttpAnswer& answer) = 0;

  /// What tells it from every other store. It may hold a secret.
  [[nodiscard]] virtual std::string identity() const = 0;
  /// A store that limits requests is asked for no less at a time, when examples are read one by
  /// one.
  [[nodiscard]] virtual std::int64_t least_bytes() const { return 1; }
};

std::unique_ptr<Store> s3_store(const std::string& bucket);
/// For "OWNER/NAME" or "datasets/OWNER/NAME", with "@REVISION" after it or not.
std::unique_ptr<Store> hub_store(const std::string& repository);
/// The query, if there is one, begins with '?'.
std::unique_ptr<Store> web_store(const std::string& origin, const std::string& query);

// What S3 and the web have in common.

/// From the answer to a probe. Nothing for a 404.
std::optional<ObjectVersion> version_from_probe(const HttpAnswer& answer, Store& store);
/// Has the call ask for that version, and check that it gets it.
void pin_version(HttpCall& call, const std::string& tag);
[[noreturn]] void refuse_changed_object();

}  // namespace hodcart::detail::remote
