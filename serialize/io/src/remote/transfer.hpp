#pragma once

#include <curl/curl.h>

#include "http.hpp"

namespace hodcart::detail::remote {

using HttpClock = std::chrono::steady_clock;

/// One call, through all its attempts. Only the thread of the requests uses it.
class Transfer {
 public:
  explicit Transfer(HttpCall call) : call_(std::move(call)) {}

  [[nodiscard]] bool is_wanted() const { return !call_.owner.expired(); }
  /// A handle for the next attempt, which this object owns.
  CURL* prepare();
  [[nodiscard]] bool has_stalled() const {
    return HttpClock::now() - received_at_ > patience().stall;
  }
  /// Takes an attempt's result. Gives how long to wait for another, or nothing if the call has
  /// ended.
  std::optional<HttpClock::duration> conclude(CURLcode result);
  void end(const std::exception_ptr& error);

 private:
  void set_options(const HttpRequest& request);
  void add_header(const std::string& line);
  void take_header(std::string_view line);
  bool take_body(std::string_view bytes);
  void check_head();
  [[nodiscard]] bool is_success() const { return answer_.status / 100 == 2; }
  [[nodiscard]] std::int64_t bytes_left() const;
  [[nodiscard]] bool has_connected() const;
  void follow_redirect();
  HttpClock::duration plan_retry(const std::string& cause, bool is_unreachable);

  HttpCall call_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{nullptr, curl_easy_cleanup};
  std::string first_url_;
  std::string next_url_;  // From a redirect.
  const char* certificates_variable_ = "";
  int redirects_ = 0;
  int adaptations_ = 0;

  HttpAnswer answer_;  // Of this attempt.
  bool is_checked_ = false;
  std::int64_t bytes_to_skip_ = 0;
  std::exception_ptr error_;

  std::string received_;  // Of a range, in all attempts.
  int failures_ = 0;
  HttpClock::time_point received_at_;
  HttpClock::time_point advanced_at_ = HttpClock::now();
};

}  // namespace hodcart::detail::remote
