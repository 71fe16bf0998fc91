#include "http.hpp"

namespace hodcart::detail::remote {
namespace {

std::chrono::duration<double> seconds_from(const char* name, double usual) {
  const std::string text = variable(name);
  const std::optional<double> seconds = text.empty() ? usual : parsed_as<double>(text);
  if (!seconds || !(*seconds > 0 && *seconds <= 1e8))
    fail_system(name, " should be a number of seconds, but it is ", quote(text));
  return std::chrono::duration<double>(*seconds);
}

}  // namespace

std::string HttpAnswer::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

const Patience& patience() {
  static const Patience chosen{seconds_from("HODCART_STALL_SECONDS", 10),
                               seconds_from("HODCART_RETRY_SECONDS", 300)};
  return chosen;
}

HttpAnswer call_and_wait(HttpCall call) {
  const auto promise = std::make_shared<std::promise<HttpAnswer>>();
  std::future<HttpAnswer> answer = promise->get_future();
  const auto waiting = std::make_shared<char>();
  call.owner = waiting;
  call.end = [promise](HttpAnswer got, const std::exception_ptr& error) {
    error ? promise->set_exception(error) : promise->set_value(std::move(got));
  };
  start_call(std::move(call));
  wait_for_requests(answer);
  return answer.get();
}

#ifndef HODCART_HAS_CURL
void check_thread_is_running() {
  fail_unsupported("it is an address, but this build of hodcart has no libcurl");
}
void start_call(HttpCall /*call*/) { check_thread_is_running(); }
void post_task(std::function<void()> /*task*/, std::chrono::milliseconds /*delay*/) {
  check_thread_is_running();
}
#endif

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trimmed(value == nullptr ? "" : value));
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (plain.find(letter) != std::string_view::npos ||
        kept.find(letter) != std::string_view::npos) {
      encoded += letter;
    } else {
      encoded += {'%', digits[byte / 16], digits[byte % 16]};
    }
  }
  return encoded;
}

std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find_first_of("/?#", url.find("://") + 3));
}

}  // namespace hodcart::detail::remote
