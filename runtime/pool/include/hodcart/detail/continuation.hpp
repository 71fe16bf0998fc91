#pragma once

// The promises of `then` and `when_all`. Each is invoked only if all its sources have a result.

#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

template <class T>
Stored<T> open_source(const SharedPromise& source) {
  return static_cast<Promise<T>&>(*source).outcome->open();
}

/// The call `fn(result)`. Both were handed over already.
template <class T, class Fn>
auto close_over_result(Writer& writer, Fn& fn, [[maybe_unused]] const SharedPromise& source) {
  if constexpr (std::is_void_v<T>) {
    return detail::close_over(writer, share(std::move(fn)));
  } else {
    return detail::close_over(writer, share(std::move(fn)), share(open_source<T>(source)));
  }
}

template <class T, class Fn>
using ThenResult = typename decltype(close_over_result<T>(std::declval<Writer&>(),
                                                          std::declval<Fn&>(), {}))::Result;

template <class T, class Fn>
class ThenPromise final : public Promise<ThenResult<T, Fn>> {
 public:
  ThenPromise(Fn&& fn, SharedPromise&& source) : fn_(std::move(fn)), source_(std::move(source)) {}

 private:
  void invoke() override {
    Writer writer(this->handoff);
    this->outcome.emplace(close_over_result<T>(writer, *fn_, source_).run());
  }
  void release_captures() noexcept override { fn_.reset(); }
  std::span<SharedPromise> sources() noexcept override { return {&source_, 1}; }
  [[nodiscard]] std::span<const std::byte> extent() const noexcept override {
    return std::as_bytes(std::span(&fn_, 1));
  }

  std::optional<Fn> fn_;
  SharedPromise source_;
};

template <class T>
using Gathered = std::conditional_t<std::is_void_v<T>, void, std::vector<Stored<T>>>;

template <class T>
class GatherPromise final : public Promise<Gathered<T>> {
 public:
  explicit GatherPromise(std::vector<SharedPromise> sources) : sources_(std::move(sources)) {}

 private:
  void invoke() override {
    Stored<Gathered<T>> results;
    if constexpr (!std::is_void_v<T>) {
      results.reserve(sources_.size());
      for (const SharedPromise& source : sources_) results.push_back(open_source<T>(source));
    }
    Writer writer(Handoff::share);
    this->outcome.emplace(writer, std::move(results));
  }
  void release_captures() noexcept override {}
  std::span<SharedPromise> sources() noexcept override { return sources_; }
  [[nodiscard]] std::span<const std::byte> extent() const noexcept override { return {}; }

  std::vector<SharedPromise> sources_;
};

}  // namespace hodcart::detail
