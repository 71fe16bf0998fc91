// Hugging Face's Hub. A revision is resolved to its commit once, and all else is asked of that.

#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <nlohmann/json.hpp>

#include "store.hpp"

namespace hodcart::detail::remote {
namespace {

std::string hub_token() {
  if (!variable("HF_TOKEN").empty()) return variable("HF_TOKEN");
  std::string path = variable("HF_TOKEN_PATH");
  if (path.empty() && !variable("HF_HOME").empty()) path = variable("HF_HOME") + "/token";
  const std::string cache = variable("XDG_CACHE_HOME");
  if (path.empty())
    path = (cache.empty() ? variable("HOME") + "/.cache" : cache) + "/huggingface/token";
  if (local_files().status(path).kind != FileStatus::Kind::file) return {};
  return std::string(trimmed(File(path).read(0, 4096)));
}

std::string next_page_in(const std::string& links) {
  const std::size_t end = links.find(R"(>; rel="next")");
  if (end == std::string::npos) return {};
  const std::size_t start = links.rfind('<', end) + 1;
  return links.substr(start, end - start);
}

class Repository final : public Store {
 public:
  explicit Repository(const std::string& given)
      : shown_("hf://" + given), path_(percent_encoded(given.substr(0, given.find('@')), "/")) {
    if (!variable("HF_ENDPOINT").empty()) endpoint_ = variable("HF_ENDPOINT");
    while (endpoint_.ends_with('/')) endpoint_.pop_back();
    const bool has_kind = std::ranges::count(path_, '/') == 2;
    api_ = concat(endpoint_, has_kind ? "/api/" : "/api/models/", path_);
    const std::size_t at = given.find('@');
    const std::string revision = at == std::string::npos ? "main" : given.substr(at + 1);
    const HttpAnswer answer =
        call_and_wait(call_for(api_ + "/revision/" + percent_encoded(revision, "%")));
    if (answer.status != 200) refuse(answer);
    commit_ = parsing(answer, [](const nlohmann::json& about) {
      return percent_encoded(about.at("sha").get<std::string>());
    });
  }

  [[nodiscard]] bool finds_files() const override { return false; }
  [[nodiscard]] std::optional<ObjectVersion> find(const std::string& /*key*/) override {
    return {};
  }

  [[nodiscard]] StoreListing list(const std::string& folder, bool& only_some) override {
    only_some = false;
    StoreListing listing;
    std::string url =
        concat(api_, "/tree/", commit_, folder.empty() ? "" : "/", percent_encoded(folder, "/"));
    while (!url.empty()) {
      const HttpAnswer answer = call_and_wait(call_for(url));
      if (answer.header("x-error-code") == "EntryNotFound" && listing.empty()) break;
      if (answer.status != 200) refuse(answer);
      parsing(answer, [&](const nlohmann::json& items) {
        for (const nlohmann::json& item : items) {
          const auto path = item.at("path").get<std::string>();
          const bool is_folder = item.at("type") == "directory";
          listing[path.substr(path.rfind('/') + 1)] = {
              is_folder,
              {is_folder ? 0 : item.at("size").get<std::int64_t>(), item.value("oid", commit_)}};
        }
        return true;
      });
      const std::string next = next_page_in(answer.header("link"));
      if (std::exchange(url, next) == next) fail_system("the Hub's listing has no end");
    }
    return listing;
  }

  // The Hub counts its own requests, but not those of the signed address that it redirects to.
  [[nodiscard]] HttpCall reading(const std::string& key,
                                 const ObjectVersion& /*version*/) override {
    const std::string url =
        concat(endpoint_, '/', path_, "/resolve/", commit_, '/', percent_encoded(key, "/"));
    const auto was_moved = std::make_shared<bool>(false);
    HttpCall call{shown_ + '/' + key, [this, key, url, was_moved] {
                    const std::string bearer = token();
                    const std::lock_guard lock(mutex_);
                    const auto moved = moved_.find(key);
                    *was_moved = moved != moved_.end();
                    return *was_moved ? HttpRequest{moved->second}
                                      : HttpRequest{.url = url, .bearer = bearer};
                  }};
    call.check = [this, key](const HttpAnswer& answer) {
      const std::lock_guard lock(mutex_);
      if (!answer.moved_to.empty()) moved_[key] = answer.moved_to;
    };
    call.adapt = [this, key, was_moved](const HttpAnswer& answer) {
      if (!*was_moved || answer.status / 100 != 4 || answer.status == 429) return false;
      const std::lock_guard lock(mutex_);
      moved_.erase(key);  // It has expired.
      return true;
    };
    return call;
  }

  [[noreturn]] void refuse(const HttpAnswer& answer) override {
    const std::string code = printable(answer.header("x-error-code").substr(0, 64));
    const std::string said = concat(" (", answer.status, code.empty() ? "" : " ", code, ')');
    if (answer.status == 404) fail_not_found("the Hub has no such repository or revision", said);
    if (answer.status != 401 && answer.status != 403) fail_system("the Hub refuses", said);
    const bool has_token = !token().empty();
    was_refused_ = true;
    fail("access is denied", said, "; the repository is private, gated or misspelt",
         has_token ? "" : ", and HF_TOKEN is not set");
  }

  [[nodiscard]] std::string identity() const override { return endpoint_ + '/' + path_; }
  [[nodiscard]] std::int64_t least_bytes() const override { return 4 << 20; }

 private:
  template <class Read>
  static std::invoke_result_t<Read, nlohmann::json> parsing(const HttpAnswer& answer, Read read) {
    try {
      return read(nlohmann::json::parse(answer.body));
    } catch (const nlohmann::json::exception&) {
      fail_system("the answer is not the Hub's JSON; check HF_ENDPOINT");
    }
  }

  // After a refusal the user may have logged in, as in a notebook.
  [[nodiscard]] std::string token() {
    const auto renewed = was_refused_.exchange(false) ? std::optional(hub_token()) : std::nullopt;
    const std::lock_guard lock(mutex_);
    if (renewed) token_ = *renewed;
    return token_;
  }

  [[nodiscard]] HttpCall call_for(const std::string& url) {
    HttpRequest request{.url = url,
                        .bearer = origin_of(url) == origin_of(endpoint_) ? token() : ""};
    return {shown_, [request] { return request; }};
  }

  const std::string shown_;
  const std::string path_;
  std::string endpoint_ = "https://huggingface.co";
  std::string api_;
  std::string commit_;
  ForkSafeMutex mutex_;
  std::map<std::string, std::string> moved_;  // Guarded by mutex_, as is the next.
  std::string token_ = hub_token();
  std::atomic<bool> was_refused_ = false;
};

}  // namespace

std::unique_ptr<Store> hub_store(const std::string& repository) {
  return std::make_unique<Repository>(repository);
}

}  // namespace hodcart::detail::remote
