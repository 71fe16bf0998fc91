#include "transfer.hpp"

#include <algorithm>
#include <cmath>
#include <hodcart/detail/hashing.hpp>
#include <set>

#include "per_process.hpp"

namespace hodcart::detail::remote {
namespace {

constexpr std::size_t longest_body = 64 << 20;

bool is_worth_a_retry(long status) {
  return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

bool is_worth_a_retry(CURLcode result) {
  constexpr std::array lasting{
      CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_PEER_FAILED_VERIFICATION,
      CURLE_SSL_CACERT_BADFILE,   CURLE_NOT_BUILT_IN,  CURLE_BAD_FUNCTION_ARGUMENT};
  return std::ranges::count(lasting, result) == 0;
}

/// The seconds that a server asks for, in HTTP's way or the Hub's.
double seconds_asked_by(const HttpAnswer& answer) {
  if (const auto seconds = parsed_as<unsigned>(answer.header("retry-after"))) return *seconds;
  const std::string limit = answer.header("ratelimit");
  const std::size_t offset = limit.rfind("t=");
  if (answer.status != 429 || offset == std::string::npos) return 0;
  return parsed_as<unsigned>(limit.substr(offset + 2)).value_or(0);
}

const char* certificates_variable_for(const HttpRequest& request) {
  if (!request.region.empty() && !variable("AWS_CA_BUNDLE").empty()) return "AWS_CA_BUNDLE";
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (!variable(name).empty()) return name;
  }
  return "SSL_CERT_FILE";
}

/// Hosts that have answered. Any other may be misspelt, and is not waited for as long.
std::set<std::string, std::less<>>& known_origins() {
  return per_process<std::set<std::string, std::less<>>>();
}

}  // namespace

std::int64_t Transfer::bytes_left() const {
  return call_.range ? call_.range->end - call_.range->first - std::ssize(received_) : 0;
}

CURL* Transfer::prepare() {
  HttpRequest request = call_.make_request();
  first_url_ = request.url;
  if (!next_url_.empty()) {
    if (origin_of(next_url_) != origin_of(first_url_)) request = {"", request.headers};
    request.url = next_url_;
  }
  answer_ = {};
  is_checked_ = false;
  received_at_ = HttpClock::now();
  handle_.reset(curl_easy_init());
  headers_.reset();
  if (!handle_) throw std::bad_alloc();
  set_options(request);
  return handle_.get();
}

void Transfer::add_header(const std::string& line) {
  if (std::ranges::any_of(line, [](unsigned char byte) { return byte < ' '; }))
    fail_system("a token or a version has a control character, and cannot be sent");
  curl_slist* longer = curl_slist_append(headers_.get(), line.c_str());
  if (longer == nullptr) throw std::bad_alloc();
  if (!headers_) headers_.reset(longer);
}

void Transfer::set_options(const HttpRequest& request) {
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode result = curl_easy_setopt(handle_.get(), option, value); result != CURLE_OK)
      fail_system("libcurl refuses an option: ", curl_easy_strerror(result));
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});  // Many connections carry more than one.
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_USERAGENT, "hodcart");
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  certificates_variable_ = certificates_variable_for(request);
  if (const std::string file = variable(certificates_variable_); !file.empty())
    set(CURLOPT_CAINFO, file.c_str());

  for (const std::string& line : request.headers) add_header(line);
  if (call_.is_probe) add_header("Range: bytes=0-0");
  if (call_.range) {
    const std::int64_t end = call_.range->end;
    add_header(concat("Range: bytes=", end - bytes_left(), '-', end - 1));
  }
  if (!request.bearer.empty()) add_header("Authorization: Bearer " + request.bearer);
  if (request.keys) {
    set(CURLOPT_AWS_SIGV4, concat("aws:amz:", request.region, ":s3").c_str());
    set(CURLOPT_USERNAME, request.keys->id.c_str());
    set(CURLOPT_PASSWORD, request.keys->secret.c_str());
    add_header(
        "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    if (!request.keys->token.empty()) add_header("x-amz-security-token: " + request.keys->token);
  }
  set(CURLOPT_HTTPHEADER, headers_.get());

  // No exception may pass through libcurl.
  static constexpr auto guarded = [](void* self, std::size_t size, auto take) -> std::size_t {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.received_at_ = HttpClock::now();
    try {
      return take(transfer) ? size : 0;
    } catch (...) {
      transfer.error_ = std::current_exception();
      return 0;
    }
  };
  set(CURLOPT_HEADERDATA, this);
  set(
      CURLOPT_HEADERFUNCTION, +[](char* bytes, std::size_t, std::size_t size, void* self) {
        return guarded(self, size,
                       [&](Transfer& own) { return own.take_header({bytes, size}), true; });
      });
  set(CURLOPT_WRITEDATA, this);
  set(
      CURLOPT_WRITEFUNCTION, +[](char* bytes, std::size_t, std::size_t size, void* self) {
        return guarded(self, size, [&](Transfer& own) { return own.take_body({bytes, size}); });
      });
}

void Transfer::take_header(std::string_view line) {
  if (line.starts_with("HTTP/")) answer_ = {};
  if (const std::size_t colon = line.find(':'); colon != std::string_view::npos)
    answer_.headers[lowered(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  if (!trimmed(line).empty() || is_checked_) return;
  curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &answer_.status);
  known_origins().emplace(origin_of(first_url_));
  if (is_success()) check_head();
}

void Transfer::check_head() {
  is_checked_ = true;
  if (!next_url_.empty() && origin_of(next_url_) != origin_of(first_url_))
    answer_.moved_to = next_url_;
  if (call_.check) call_.check(answer_);
  if (!call_.range) return;
  const auto [first, end, size] = *call_.range;
  const std::int64_t from = end - bytes_left();
  received_.reserve(end - first);
  const std::string range = answer_.header("content-range");
  if (range == concat("bytes ", from, '-', end - 1, '/', size)) return void(bytes_to_skip_ = 0);
  if (!range.empty() && !range.ends_with(concat('/', size)))
    fail_changed("its size has changed since the dataset opened it");
  if (!range.empty() || answer_.header("content-length") != std::to_string(size))
    fail_system("its server gives other bytes than the range that was asked for");
  if (std::cmp_greater(size, longest_body))
    fail_system("its server gives no ranges, and it is too large to do without; download it");
  bytes_to_skip_ = from;
}

bool Transfer::take_body(std::string_view bytes) {
  if (call_.is_probe && answer_.status == 200) return false;
  if (!call_.range || !is_success()) {
    if (answer_.body.size() > longest_body) fail_system("its server's answer has no end");
    answer_.body += bytes;
    return true;
  }
  const std::int64_t skipped = std::min(bytes_to_skip_, std::ssize(bytes));
  bytes_to_skip_ -= skipped;
  bytes.remove_prefix(skipped);
  const bool has_more = std::ssize(bytes) > bytes_left();
  if (has_more && !answer_.header("content-range").empty())
    fail_system("its server gives more bytes than the range that was asked for");
  received_ += bytes.substr(0, bytes_left());
  if (!bytes.empty()) {
    advanced_at_ = received_at_;
    failures_ = 0;
    adaptations_ = 0;
  }
  return !has_more;
}

bool Transfer::has_connected() const {
  long bytes_sent = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_REQUEST_SIZE, &bytes_sent);
  return bytes_sent > 0;
}

void Transfer::follow_redirect() {
  const char* url = nullptr;
  curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &url);
  if (url == nullptr || ++redirects_ > 10) fail_system("its server's redirects lead nowhere");
  const bool was_secure = (next_url_.empty() ? first_url_ : next_url_).starts_with("https:");
  next_url_ = url;
  // The first address's password also serves the other addresses of its host.
  const std::string origin(origin_of(first_url_));
  const std::string host =
      origin.substr(0, origin.find("://") + 3) + origin.substr(origin.rfind('@') + 1);
  if (origin_of(next_url_) == host) next_url_.replace(0, host.size(), origin);
  if (was_secure && !next_url_.starts_with("https:"))
    fail_system("its server redirects from https to an address without encryption");
}

HttpClock::duration Transfer::plan_retry(const std::string& cause, bool is_unreachable) {
  using Seconds = std::chrono::duration<double>;
  const HttpClock::time_point now = HttpClock::now();
  const bool may_be_misspelt = is_unreachable && !known_origins().contains(origin_of(first_url_));
  const Seconds most =
      may_be_misspelt ? std::min(patience().retries, Seconds(3)) : patience().retries;
  const Seconds left = most - (now - advanced_at_);
  if (left <= Seconds(0))
    fail_system(cause, ", again and again for ", number_text(most.count()), " s");

  static HttpClock::time_point logged_at;
  if (now - logged_at > std::chrono::seconds(1)) {
    logged_at = now;
    log_line(printable(call_.name), ": ", cause, "; trying again");
  }
  // Ranks that failed together should not come back together.
  const auto chance = static_cast<double>(hash_of(unique_name()) % 1000) / 1000;
  const double pause =
      std::min(0.04 * std::exp2(std::min(failures_, 10)), 10.0) * (0.5 + chance / 2);
  ++failures_;
  next_url_.clear();
  redirects_ = 0;
  return std::chrono::duration_cast<HttpClock::duration>(
      std::min(Seconds(std::max(pause, seconds_asked_by(answer_))), left));
}

std::optional<HttpClock::duration> Transfer::conclude(CURLcode result) {
  if (error_) std::rethrow_exception(error_);
  const bool has_enough = is_checked_ && (call_.range ? bytes_left() == 0 : call_.is_probe);
  if (!has_enough && result != CURLE_OK) {
    const std::string cause =
        result == CURLE_OPERATION_TIMEDOUT ? "its server has stalled" : curl_easy_strerror(result);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
      fail_system("its server's certificate is not trusted; ", certificates_variable_,
                  " names those that are");
    if (!is_worth_a_retry(result)) fail_system(cause);
    return plan_retry(cause, result == CURLE_COULDNT_RESOLVE_HOST ||
                                 result == CURLE_COULDNT_CONNECT ||
                                 result == CURLE_COULDNT_RESOLVE_PROXY ||
                                 result == CURLE_SSL_CONNECT_ERROR || !has_connected());
  }
  if (answer_.status < 200 || (is_success() && bytes_left() > 0))
    return plan_retry("its server's answer is cut short", false);
  if (!is_success() && call_.adapt && adaptations_ < 3 && call_.adapt(answer_)) {
    ++adaptations_;
    next_url_.clear();
    return HttpClock::duration();
  }
  if (is_worth_a_retry(answer_.status))
    return plan_retry(concat("its server answers ", answer_.status), false);
  if (answer_.status / 100 == 3 && !answer_.header("location").empty()) {
    follow_redirect();
    return HttpClock::duration();
  }
  if (call_.range && is_success()) answer_.body = std::move(received_);
  end(nullptr);
  return std::nullopt;
}

void Transfer::end(const std::exception_ptr& error) {
  if (const auto tell = std::exchange(call_.end, nullptr)) tell(std::move(answer_), error);
}

}  // namespace hodcart::detail::remote
