#pragma once

// A job between the call that adds it and its end.

#include <functional>
#include <hodcart/detail/task.hpp>
#include <hodcart/job.hpp>

namespace hodcart::detail {

/// Stands for a result of type void, and for the lack of a callback.
struct Nothing {};
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, Nothing, T>;

[[noreturn]] void throw_opaque_closure();
/// Adds to the stats of the calling job's pool.
void count_result_bytes(const Writer& writer) noexcept;

template <class Arg, class Fn = std::decay_t<Arg>>
typename Unmarked<Fn>::Type write_function(Writer& writer, Arg&& fn) {
  if constexpr (is_in_mode<Fn>) {
    const ModeGuard guard(writer, Fn::mode);
    return detail::write_function(writer, std::forward<Arg>(fn).value);
  } else if constexpr (HasCodec<Fn>) {
    return detail::carry(writer, std::forward<Arg>(fn));
  } else {
    if (!SelfContained<Fn> && writer.mode == Handoff::copy) throw_opaque_closure();
    return std::forward<Arg>(fn);
  }
}

/// Passes the arguments as rvalues if `fn` takes those, and else as lvalues.
template <class Fn, class... Args>
decltype(auto) call_with(Fn& fn, Args&... args) {
  if constexpr (std::is_invocable_v<Fn&, Args...>) {
    return std::invoke(fn, std::move(args)...);
  } else {
    static_assert(std::is_invocable_v<Fn&, Args&...>,
                  "hodcart: the job's function cannot be called with its captures");
    return std::invoke(fn, args...);
  }
}

/// A function and its captures, already handed over.
template <class Fn, class... Captures>
class Closure {
  using Returned = decltype(detail::call_with(std::declval<Fn&>(), std::declval<Captures&>()...));

 public:
  using Result = std::conditional_t<std::is_void_v<Returned>, void, Delivered<Returned>>;
  using Outcome = Parcel<Stored<Result>>;

  template <class Function, class... Args>
  Closure(Writer& writer, Function&& fn, Args&&... captures)
      : fn_(detail::write_function(writer, std::forward<Function>(fn))),
        captures_{Parcel<Captures>(writer, std::forward<Args>(captures))...},
        mode_(writer.mode) {
    writer.finish();
  }

  /// Call it once. It releases the captures.
  Outcome run() {
    auto opened = std::apply(
        [](auto&... parcels) { return std::tuple<Captures...>{parcels.open()...}; }, captures_);
    return std::apply([this](auto&... captures) { return this->run_with(captures...); }, opened);
  }

 private:
  Outcome run_with(Captures&... captures) {
    Writer writer(mode_);
    if constexpr (std::is_void_v<Result>) {
      detail::call_with(fn_, captures...);
      return Outcome(writer, Nothing());
    } else {
      Outcome outcome(writer, detail::call_with(fn_, captures...));
      writer.finish();
      if (writer.bytes_shared != 0 || writer.bytes_copied != 0) count_result_bytes(writer);
      return outcome;
    }
  }

  [[no_unique_address]] Fn fn_;
  [[no_unique_address]] std::tuple<Parcel<Captures>...> captures_;
  Handoff mode_;
};

template <class Function, class... Args>
auto close_over(Writer& writer, Function&& fn, Args&&... captures) {
  return Closure<typename Unmarked<std::decay_t<Function>>::Type, Delivered<Args>...>(
      writer, std::forward<Function>(fn), std::forward<Args>(captures)...);
}

/// Hands over a Job or a plain callable.
template <class Work>
auto make_closure(Writer& writer, Work&& work) {
  if constexpr (is_instance<std::decay_t<Work>, Job>) {
    auto&& fn = std::forward<Work>(work).fn;
    return std::apply(
        [&]<class... Args>(Args&&... captures) {
          return detail::close_over(writer, std::forward<decltype(fn)>(fn),
                                    std::forward<Args>(captures)...);
        },
        // NOLINTNEXTLINE(bugprone-use-after-move): another member.
        std::forward<Work>(work).captures);
  } else {
    return detail::close_over(writer, std::forward<Work>(work));
  }
}

template <class Work>
using ClosureOf = decltype(detail::make_closure(std::declval<Writer&>(), std::declval<Work>()));
template <class Work>
using ResultOf = typename ClosureOf<Work>::Result;

/// The body of an end: it gives a job's result to its callback.
template <class Result, class Callback>
struct Ending {
  void operator()(Task& /*end*/) {
    Stored<Result> result = outcome.open();
    if constexpr (std::is_void_v<Result>) {
      static_assert(std::is_invocable_v<Callback&>,
                    "hodcart: the job returns nothing, so its callback must take nothing");
      std::invoke(callback);
    } else if constexpr (std::is_invocable_v<Callback&, Stored<Result>>) {
      std::invoke(callback, std::move(result));
    } else if constexpr (std::is_invocable_v<Callback&, Stored<Result>&>) {
      std::invoke(callback, result);
    } else if constexpr (std::is_invocable_v<Callback&>) {
      std::invoke(callback);
    } else if constexpr (InstanceOf<Result, std::tuple, std::pair>) {
      std::apply(callback, std::move(result));
    } else {
      static_assert(std::is_void_v<Result>,
                    "hodcart: the callback cannot be called with the job's result");
    }
  }

  [[no_unique_address]] Parcel<Stored<Result>> outcome;
  [[no_unique_address]] Callback callback;
};

/// The body of a job from `addjob`.
template <class Work, class Callback>
struct Added {
  void operator()([[maybe_unused]] Task& end) {
    if constexpr (std::same_as<Callback, Nothing>) {
      closure.run();
    } else {
      end.emplace<Ending<typename Work::Result, Callback>>(closure.run(), std::move(callback));
    }
  }

  Work closure;
  [[no_unique_address]] Callback callback;
};

}  // namespace hodcart::detail
