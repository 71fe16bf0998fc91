#include "aws_settings.hpp"

#ifdef HODCART_HAS_AWS_AUTH

#include <aws/auth/credentials.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>

#include "per_process.hpp"

namespace hodcart::detail::remote {
namespace {

std::string text_of(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

/// AWS's own chain of sources, with its cache. It obeys AWS_EC2_METADATA_DISABLED.
class Roles {
 public:
  Roles() {
    aws_allocator* allocator = aws_default_allocator();
    aws_auth_library_init(allocator);
    aws_event_loop_group* loops = aws_event_loop_group_new_default(allocator, 1, nullptr);
    if (loops == nullptr) return;
    aws_host_resolver_default_options resolving{};
    resolving.max_entries = 8;
    resolving.el_group = loops;
    aws_client_bootstrap_options connecting{};
    connecting.event_loop_group = loops;
    connecting.host_resolver = aws_host_resolver_new_default(allocator, &resolving);
    bootstrap_ = aws_client_bootstrap_new(allocator, &connecting);
    if (bootstrap_ == nullptr) return;
    aws_credentials_provider_chain_default_options chain{};
    chain.bootstrap = bootstrap_;
    provider_ = aws_credentials_provider_new_chain_default(allocator, &chain);
  }

  std::optional<AwsKeys> keys() {
    using Promise = std::promise<std::optional<AwsKeys>>;
    auto promise = std::make_unique<Promise>();
    auto keys = promise->get_future();
    const auto take = [](aws_credentials* found, int /*error*/, void* own) {
      const std::unique_ptr<Promise> waiting(static_cast<Promise*>(own));
      if (found == nullptr || aws_credentials_is_anonymous(found)) return waiting->set_value({});
      waiting->set_value(AwsKeys{text_of(aws_credentials_get_access_key_id(found)),
                                 text_of(aws_credentials_get_secret_access_key(found)),
                                 text_of(aws_credentials_get_session_token(found))});
    };
    Promise* given = promise.release();
    if (provider_ == nullptr ||
        aws_credentials_provider_get_credentials(provider_, take, given) != 0)
      take(nullptr, 0, given);
    wait_for_requests(keys);
    std::optional<AwsKeys> renewed = keys.get();
    // Keys are renewed before they expire, so the last ones outlast a source that fails for a
    // while.
    const std::lock_guard lock(mutex_);
    if (renewed) last_ = std::move(renewed);
    return last_;
  }

 private:
  aws_client_bootstrap* bootstrap_ = nullptr;  // A chain that needs no network does not keep it.
  aws_credentials_provider* provider_ = nullptr;
  std::mutex mutex_;
  std::optional<AwsKeys> last_;  // Guarded by mutex_.
};

}  // namespace

std::optional<AwsKeys> keys_of_role() { return per_process<Roles>().keys(); }

}  // namespace hodcart::detail::remote

#else

std::optional<hodcart::detail::remote::AwsKeys> hodcart::detail::remote::keys_of_role() {
  return {};
}

#endif
