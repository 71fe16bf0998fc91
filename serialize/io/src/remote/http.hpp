#pragma once

// GET requests, on one thread for the whole process. It follows redirects, checks ranges, and
// retries from the byte reached. Errors lack the address, which the caller knows how to show.

#include <chrono>
#include <functional>
#include <hodcart/detail/text.hpp>
#include <hodcart/detail/waits.hpp>
#include <map>
#include <memory>
#include <vector>

namespace hodcart::detail::remote {

struct AwsKeys {
  std::string id;
  std::string secret;
  std::string token{};
};

struct HttpRequest {
  /// It is percent-encoded, and its query is sorted.
  std::string url;
  std::vector<std::string> headers{};
  /// These two go only to the first address's own host.
  std::string bearer{};
  std::optional<AwsKeys> keys{};
  std::string region{};
};

struct HttpAnswer {
  /// By its name in lower case. It is empty if it is absent.
  [[nodiscard]] std::string header(const std::string& name) const;

  long status = 0;
  std::map<std::string, std::string> headers;
  std::string body;
  /// Where redirects led, if that is on another host.
  std::string moved_to;
};

struct ByteRange {
  std::int64_t first;
  std::int64_t end;
  std::int64_t of_size;
};

struct HttpCall {
  /// For the log. It holds no secret.
  std::string name;
  /// It is called for each attempt, since keys expire.
  std::function<HttpRequest()> make_request;
  /// The body of a successful answer then has exactly these bytes.
  std::optional<ByteRange> range{};
  /// Asks for one byte, and wants only the headers.
  bool is_probe = false;
  /// Sees each successful answer before its body, and may throw.
  std::function<void(const HttpAnswer&)> check{};
  /// Sees a refusal, and returns whether to ask again, since it has changed the request.
  std::function<bool(const HttpAnswer&)> adapt{};
  /// Gets an answer of any status that is not worth a retry, or else the error.
  std::function<void(HttpAnswer, std::exception_ptr)> end{};
  /// The call is dropped once this has gone.
  std::weak_ptr<const void> owner{};
};

/// HODCART_STALL_SECONDS and HODCART_RETRY_SECONDS.
struct Patience {
  std::chrono::duration<double> stall;
  std::chrono::duration<double> retries;
};
const Patience& patience();

/// Any thread may call these. A call's functions, and tasks, run on the thread of the requests.
void start_call(HttpCall call);
void post_task(std::function<void()> task, std::chrono::milliseconds delay = {});
/// Throws Error once the process has begun to exit.
void check_thread_is_running();

HttpAnswer call_and_wait(HttpCall call);

/// Waits for a future that the thread of the requests fulfils.
template <class Future>
void wait_for_requests(const Future& future) {
  while (future.wait_for(WaitsEndWhen::interval) != std::future_status::ready) {
    WaitsEndWhen::check();
    check_thread_is_running();
  }
}

/// Without white space at its ends, and empty if it is not set.
std::string variable(const char* name);
/// All but letters, digits, "-._~" and those that are `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
/// The scheme, the host and the port.
std::string_view origin_of(std::string_view url);

}  // namespace hodcart::detail::remote
