#include <hodcart/detail/text.hpp>
#include <hodcart/detail/waits.hpp>
#include <utility>

namespace hodcart::detail {
namespace {

constinit thread_local const WaitsEndWhen* innermost_end = nullptr;

}  // namespace

WaitsEndWhen::WaitsEndWhen(std::function<bool()> is_over)
    : is_over_(std::move(is_over)), outer_(std::exchange(innermost_end, this)) {}

WaitsEndWhen::~WaitsEndWhen() { innermost_end = outer_; }

bool WaitsEndWhen::is_watching() { return innermost_end != nullptr; }

void WaitsEndWhen::check() {
  for (const WaitsEndWhen* end = innermost_end; end != nullptr; end = end->outer_) {
    if (end->is_over_()) fail_system("its reading was given up");
  }
}

}  // namespace hodcart::detail
