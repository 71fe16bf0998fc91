#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

#include "aws_settings.hpp"
#include "store.hpp"

namespace hodcart::detail::remote {
namespace {

using XmlTree = boost::property_tree::ptree;

/// Empty, if it is not XML.
XmlTree xml_in(const HttpAnswer& answer) try {
  std::istringstream text(answer.body);
  XmlTree tree;
  boost::property_tree::read_xml(text, tree);
  return tree;
} catch (const boost::property_tree::ptree_error&) {
  return {};
}

/// Whether it can be part of a host's name.
bool is_plain_name(const std::string& name) {
  return !name.empty() && percent_encoded(name) == name;
}

class Bucket final : public Store {
 public:
  explicit Bucket(std::string name) : name_(std::move(name)) {
    if (!settings_.region.empty()) region_ = settings_.region;
    if (!is_plain_name(name_)) fail(quote(name_), " is no name of a bucket");
    if (!is_plain_name(region_)) fail_system(quote(region_), " is no name of a region");
  }

  [[nodiscard]] std::optional<ObjectVersion> find(const std::string& key) override {
    HttpCall call = call_for(key, "");
    call.is_probe = true;
    const HttpAnswer answer = call_and_wait(std::move(call));
    // Some stores answer for a folder as for an empty file.
    if (answer.header("content-type").find("directory") != std::string::npos) return std::nullopt;
    return version_from_probe(answer, *this);
  }

  [[nodiscard]] StoreListing list(const std::string& folder, bool& only_some) override {
    const std::string prefix = folder.empty() ? "" : folder + '/';
    StoreListing listing;
    for (std::string token;;) {
      const HttpAnswer answer = call_and_wait(call_for(
          "", concat('?', token.empty() ? "" : "continuation-token=" + percent_encoded(token) + '&',
                     "delimiter=%2F&list-type=2&prefix=", percent_encoded(prefix))));
      if (answer.status != 200) refuse(answer);
      const std::string next = add_page(xml_in(answer), prefix, listing);
      if (next.empty()) only_some = false;
      if (next.empty() || (only_some && !listing.empty())) return listing;
      if (std::exchange(token, next) == next) fail_system("its server's listing has no end");
    }
  }

  [[nodiscard]] HttpCall reading(const std::string& key, const ObjectVersion& version) override {
    HttpCall call = call_for(key, "");
    pin_version(call, version.tag);
    return call;
  }

  // Only the code is shown, since the message of a wrong signature repeats the token.
  [[noreturn]] void refuse(const HttpAnswer& answer) override {
    const std::string code = printable(xml_in(answer).get("Error.Code", "").substr(0, 64));
    const std::string said = concat(" (", answer.status, code.empty() ? "" : " ", code, ')');
    if (const std::string region = other_region_in(answer); !region.empty())
      fail_system("its bucket is in the region ", region, ", so set AWS_REGION to that", said);
    if (answer.status == 404) fail_not_found("there is no such bucket", said);
    const bool has_bad_token =
        code == "ExpiredToken" || code == "InvalidToken" || code == "TokenRefreshRequired";
    if (answer.status != 401 && answer.status != 403 && !has_bad_token)
      fail_system("its server refuses", said);
    const bool has_keys = keys().has_value();
    was_refused_ = true;
    fail("access is denied", said,
         has_keys ? "; check the keys, and that they may read and list the bucket"
                  : "; no keys were found, so set AWS_PROFILE or AWS_ACCESS_KEY_ID");
  }

  [[nodiscard]] std::string identity() const override { return settings_.endpoint + '/' + name_; }

 private:
  /// Gives the token for the next page, if there is one.
  static std::string add_page(const XmlTree& page, const std::string& prefix,
                              StoreListing& listing) {
    const auto result = page.get_child_optional("ListBucketResult");
    if (!result) fail_system("its server's answer is no listing of a bucket");
    for (const auto& [kind, item] : *result) {
      const bool is_folder = kind == "CommonPrefixes";
      if (!is_folder && kind != "Contents") continue;
      std::string name = item.get(is_folder ? "Prefix" : "Key", "");
      if (!name.starts_with(prefix)) fail_system("its server lists a key of another folder");
      name.erase(0, prefix.size());
      if (name.ends_with('/')) name.pop_back();
      if (name.empty()) continue;
      if (is_folder) {
        listing[name] = {.is_folder = true};
        continue;
      }
      const std::string tag = item.get("ETag", "");
      const auto size = parsed_as<std::int64_t>(item.get("Size", ""));
      if (!size || *size < 0 || tag.empty())
        fail_system("its server lists a key with no size or ETag");
      listing.try_emplace(name, StoreEntry{false,
                                           {*size, *size == 0             ? "empty"
                                                   : tag.starts_with('"') ? tag
                                                                          : '"' + tag + '"'}});
    }
    std::string token = result->get("NextContinuationToken", "");
    if (result->get("IsTruncated", "") != "true") return {};
    if (token.empty())
      fail_system("its server cuts a listing short, and does not say how to go on");
    return token;
  }

  [[nodiscard]] std::string region() const {
    const std::lock_guard lock(mutex_);
    return region_;
  }

  [[nodiscard]] std::string other_region_in(const HttpAnswer& answer) const {
    if (answer.status != 301 && answer.status != 400) return {};
    std::string named = answer.header("x-amz-bucket-region");
    if (named.empty()) named = xml_in(answer).get("Error.Region", "");
    return is_plain_name(named) && named != settings_.region ? named : "";
  }

  [[nodiscard]] std::string url_in(const std::string& region) const {
    if (!settings_.endpoint.empty()) return concat(settings_.endpoint, '/', name_, '/');
    const std::string host =
        concat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
    // No certificate covers a name with dots.
    return name_.find('.') == std::string::npos ? concat("https://", name_, '.', host, '/')
                                                : concat("https://", host, '/', name_, '/');
  }

  // After a refusal the user may have mended the keys, as in a notebook.
  [[nodiscard]] std::optional<AwsKeys> keys() {
    auto renewed = was_refused_.exchange(false) ? std::make_shared<const AwsSettings>() : nullptr;
    std::unique_lock lock(mutex_);
    if (renewed) for_keys_ = std::move(renewed);
    const std::shared_ptr<const AwsSettings> current = for_keys_;
    lock.unlock();
    return current->keys();
  }

  [[nodiscard]] HttpCall call_for(const std::string& key, const std::string& query) {
    const auto make_request = [this, rest = percent_encoded(key, "/") + query] {
      const std::string own = region();
      return HttpRequest{.url = url_in(own) + rest, .keys = keys(), .region = own};
    };
    const auto find_region = [this](const HttpAnswer& answer) {
      const std::string named = other_region_in(answer);
      if (named.empty() || !settings_.region.empty()) return false;
      const std::lock_guard lock(mutex_);
      region_ = named;
      return true;
    };
    return {.name = concat("s3://", name_, '/', key),
            .make_request = make_request,
            .adapt = find_region};
  }

  const std::string name_;
  const AwsSettings settings_;
  mutable ForkSafeMutex mutex_;
  std::string region_ = "us-east-1";  // Guarded by mutex_, as is the next.
  std::shared_ptr<const AwsSettings> for_keys_ = std::make_shared<const AwsSettings>(settings_);
  std::atomic<bool> was_refused_ = false;
};

}  // namespace

std::unique_ptr<Store> s3_store(const std::string& bucket) {
  return std::make_unique<Bucket>(bucket);
}

}  // namespace hodcart::detail::remote
