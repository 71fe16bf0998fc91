#pragma once

// libtorch's thread-local state, which each job starts afresh (the table in docs/pool.md).

#include <ATen/record_function.h>
#include <c10/core/AutogradState.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <hodcart/detail/accelerator.hpp>
#include <hodcart/detail/task.hpp>

namespace hodcart::detail {

/// What libtorch's profiler needs in order to follow work to another thread.
struct Profile {
  at::RecordFunctionTLS callbacks;
  std::shared_ptr<c10::ThreadLocalDebugInfo> state;
};

/// Runs this thread under a Profile.
class ProfileScope {
 public:
  explicit ProfileScope(const Profile& profile);
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope();

 private:
  at::RecordFunctionTLS outer_;
  c10::DebugInfoGuard state_;
};

/// The calling thread's state. It keeps the addresses, since asking libtorch for each of them takes
/// two calls between libraries.
class TorchState {
 public:
  struct Modes {
    c10::impl::PODLocalDispatchKeySet keys;  // Autocast is among them.
    bool grad;
    bool inference;
    bool forward_grad;
    bool multithreading;
  };
  /// libtorch gives no address for these, so each takes a call, and reading them is a third of an
  /// empty job's time. They are set only when they differ.
  struct Settings {
    bool operator==(const Settings&) const = default;
    int threads = 1;
    c10::ScalarType cpu_autocast = c10::kBFloat16;
    c10::ScalarType cuda_autocast = c10::kHalf;
    bool caches_casts = false;  // On a worker, a cached cast would outlive its weight's value.
  };

  [[gnu::always_inline]] static const TorchState& here() {
    static constinit thread_local TorchState state;
    if (state.keys_ == nullptr) [[unlikely]] {
      state.find_addresses();
    }
    return state;
  }

  void record_modes(Origin& origin) const {
    origin.grad_mode = autograd_->get_grad_mode();
    origin.inference_mode = autograd_->get_inference_mode();
    origin.device = current_device();
  }
  [[nodiscard]] bool is_profiled() const { return !callbacks_->sorted_tls_callbacks_.empty(); }
  [[nodiscard]] std::shared_ptr<const Profile> profile() const;

  static Modes modes_for(const Origin& origin) {
    const bool inference = origin.inference_mode;
    Modes modes{{0, 0}, origin.grad_mode, inference, !inference, !inference};
    if (inference) [[unlikely]] {  // As c10::InferenceMode does.
      modes.keys.set_included(modes.keys.included().remove(c10::DispatchKey::ADInplaceOrView));
      modes.keys.set_excluded(modes.keys.excluded() | c10::autograd_dispatch_keyset);
    }
    return modes;
  }
  [[nodiscard]] Modes modes() const {
    return {*keys_, autograd_->get_grad_mode(), autograd_->get_inference_mode(),
            autograd_->get_fw_grad_mode(), autograd_->get_multithreading_enabled()};
  }
  void set(const Modes& modes) const {
    *keys_ = modes.keys;
    autograd_->set_grad_mode(modes.grad);
    autograd_->set_inference_mode(modes.inference);
    autograd_->set_fw_grad_mode(modes.forward_grad);
    autograd_->set_multithreading_enabled(modes.multithreading);
  }

  static Settings settings();
  /// Returns those that it found.
  static Settings exchange(const Settings& wanted) {
    const Settings found = settings();
    if (found != wanted) [[unlikely]] {
      change(found, wanted);
    }
    return found;
  }
  /// Call it before a thread's first `exchange`: libtorch's first call resets the threads.
  static void prepare_thread();

 private:
  void find_addresses();
  static void change(const Settings& from, const Settings& to);

  c10::impl::PODLocalDispatchKeySet* keys_ = nullptr;
  c10::AutogradState* autograd_ = nullptr;
  const at::RecordFunctionTLS* callbacks_ = nullptr;
};

/// Gives a job its state on a thread that has one of its own, and then puts that back.
class NestedTorchState {
 public:
  NestedTorchState(const Origin& origin, const TorchState::Settings& settings)
      : modes_(state_.modes()),
        settings_(TorchState::exchange(settings)),
        device_(exchange_device(origin.device)) {
    state_.set(TorchState::modes_for(origin));
  }
  NestedTorchState(const NestedTorchState&) = delete;
  NestedTorchState& operator=(const NestedTorchState&) = delete;
  ~NestedTorchState() {
    state_.set(modes_);
    TorchState::exchange(settings_);
    exchange_device(device_);
  }

 private:
  const TorchState& state_ = TorchState::here();
  TorchState::Modes modes_;
  TorchState::Settings settings_;
  c10::DeviceIndex device_;
};

/// Sets MKL's threads for this thread alone, and then puts them back.
class MklThreads {
 public:
  explicit MklThreads(int threads);
  MklThreads(const MklThreads&) = delete;
  MklThreads& operator=(const MklThreads&) = delete;
  ~MklThreads();

 private:
  int outer_;
};

}  // namespace hodcart::detail
