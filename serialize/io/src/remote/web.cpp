#include "store.hpp"

namespace hodcart::detail::remote {
namespace {

/// A strong ETag, which is in quotes, or else the time.
std::string tag_in(const HttpAnswer& answer) {
  const std::string tag = answer.header("etag");
  if (tag.empty() || tag.starts_with("W/")) return tag + answer.header("last-modified");
  return tag.starts_with('"') ? tag : '"' + tag + '"';
}

class Web final : public Store {
 public:
  Web(std::string origin, std::string query)
      : origin_(std::move(origin)), query_(std::move(query)) {}

  [[nodiscard]] bool has_folders() const override { return false; }

  [[nodiscard]] std::optional<ObjectVersion> find(const std::string& key) override {
    HttpCall call = call_for(key);
    call.is_probe = true;
    return version_from_probe(call_and_wait(std::move(call)), *this);
  }

  [[nodiscard]] StoreListing list(const std::string& /*folder*/, bool& /*only_some*/) override {
    fail_unsupported("a web server lists no folders; name its files, as in {000..127}");
  }

  [[nodiscard]] HttpCall reading(const std::string& key, const ObjectVersion& version) override {
    HttpCall call = call_for(key);
    pin_version(call, version.tag);
    return call;
  }

  [[noreturn]] void refuse(const HttpAnswer& answer) override {
    const bool is_denied = answer.status == 401 || answer.status == 403;
    fail_as(is_denied ? ErrorKind::argument : ErrorKind::system,
            is_denied ? "access is denied: " : "", "its server answers ", answer.status);
  }

  [[nodiscard]] std::string identity() const override { return origin_ + query_; }

 private:
  [[nodiscard]] HttpCall call_for(const std::string& key) const {
    // What a browser shows may be encoded already, or have spaces and accents.
    constexpr std::string_view kept = "%/:@!$&'()*+,;=?";
    HttpRequest request{origin_ + percent_encoded('/' + key + query_, kept)};
    return {origin_.substr(origin_.rfind('@') + 1) + '/' + key, [request] { return request; }};
  }

  std::string origin_;
  std::string query_;
};

}  // namespace

std::unique_ptr<Store> web_store(const std::string& origin, const std::string& query) {
  return std::make_unique<Web>(origin, query);
}

std::optional<ObjectVersion> version_from_probe(const HttpAnswer& answer, Store& store) {
  if (answer.status == 404 || answer.status == 410) return std::nullopt;
  const bool is_empty = answer.status == 416;
  if (answer.status / 100 != 2 && !is_empty) store.refuse(answer);
  const std::string range = answer.header("content-range");
  const auto size =
      is_empty ? 0
               : parsed_as<std::int64_t>(range.empty() ? answer.header("content-length")
                                                       : range.substr(range.rfind('/') + 1));
  if (!size || *size < 0) fail_system("its server does not say how large it is; download it");
  const std::string tag = is_empty ? "empty" : tag_in(answer);
  if (tag.empty())
    fail_system("its server gives no ETag or time, so a change would go unseen; download it");
  return ObjectVersion{*size, tag};
}

void pin_version(HttpCall& call, const std::string& tag) {
  call.check = [tag](const HttpAnswer& answer) {
    if (tag_in(answer) != tag) refuse_changed_object();
  };
  if (!tag.starts_with('"')) return;
  call.make_request = [tag, make = std::move(call.make_request)] {
    HttpRequest request = make();
    request.headers.push_back("If-Match: " + tag);
    return request;
  };
}

void refuse_changed_object() {
  fail_changed("it has been changed, replaced or removed since the dataset opened it");
}

}  // namespace hodcart::detail::remote
