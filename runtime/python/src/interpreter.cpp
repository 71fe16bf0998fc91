#include "interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/pool_access.hpp>
#include <hodcart/detail/waits.hpp>
#include <thread>

namespace hodcart::python {
namespace {

using detail::WaitsEndWhen;
using SteadyClock = std::chrono::steady_clock;

enum class Stage { running, exiting, ended };

constinit std::atomic<Stage> stage = Stage::running;
constinit std::atomic<pthread_t> main_thread{};
constinit std::atomic<int> calls_into_python = 0;
constinit std::atomic<int> calls_into_hodcart = 0;
constinit std::atomic<int> threads_aside = 0;
constinit std::atomic<bool> has_users_functions = false;
constinit std::atomic<bool> has_entered_from_worker = false;
constinit thread_local int own_calls_into_python = 0;
constinit thread_local int own_calls_into_hodcart = 0;

bool is_main_thread() { return pthread_equal(pthread_self(), main_thread.load()) != 0; }
bool has_unfinished_threads() { return calls_into_python > 0 || threads_aside > 0; }

// Once it has exited, Python before 3.14 unwinds any other thread that asks for the GIL. C++ cannot
// be unwound in that way, so the thread sleeps until the process ends.
template <class Call>
auto or_sleep_for_ever(const Call& call) noexcept {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

/// Keeps a worker's Python state between calls, which saves time and preserves `threading.local`.
struct KeptThreadState {
  KeptThreadState() { PyGILState_Ensure(); }
  KeptThreadState(const KeptThreadState&) = delete;
  KeptThreadState& operator=(const KeptThreadState&) = delete;
  ~KeptThreadState() {
    try {
      const WithGil gil;
      PyGILState_Release(PyGILState_LOCKED);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an exiting Python frees it.
    }
  }
};

void drop_reference(PyObject* object) {
  try {
    const WithGil gil;
    or_sleep_for_ever([&] { Py_DECREF(object); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it ends with the process.
  }
}

std::string summary_of(const py::object& exception) {
  return from_package("_errors", "summary")(exception).cast<std::string>();
}

ErrorKind kind_for(const py::object& exception) {
  if (!py::isinstance(exception, PyExc_Exception) || py::isinstance(exception, PyExc_MemoryError)) {
    return ErrorKind::system;
  }
  return static_cast<ErrorKind>(from_package("_errors", "kind_number")(exception).cast<int>());
}

py::object with_traceback(const py::error_already_set& raised) {
  if (raised.trace()) PyException_SetTraceback(raised.value().ptr(), raised.trace().ptr());
  return raised.value();
}

/// Runs Python's signal handlers now and then, and remembers what they raise.
class SignalWatch {
 public:
  bool has_raised() {
    const SteadyClock::time_point now = SteadyClock::now();
    if (raised_ || now < next_look_ || !is_main_thread()) return raised_.has_value();
    next_look_ = now + WaitsEndWhen::interval / 2;
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) raised_.emplace(py::error_already_set(), /*is_fatal=*/true);
    return raised_.has_value();
  }
  void rethrow() const {
    if (raised_) throw PythonError(*raised_);
  }

 private:
  SteadyClock::time_point next_look_{};
  std::optional<PythonError> raised_;
};

struct Aside {
  std::atomic<bool> is_given_up = false;
  std::promise<void> end;
};

std::future<void> start_aside(std::function<void()> work, const std::shared_ptr<Aside>& aside) {
  std::future<void> end = aside->end.get_future();
  std::thread([work = std::move(work), aside]() mutable {
    try {
      const WaitsEndWhen given_up([&] { return aside->is_given_up.load(); });
      std::exchange(work, nullptr)();
      aside->end.set_value();
    } catch (...) {
      aside->end.set_exception(std::current_exception());
    }
    --threads_aside;
  }).detach();
  ++threads_aside;
  return end;
}

void wait_here(c10::function_ref<void()> work) {
  SignalWatch signals;
  try {
    const WithoutGil released;
    const WaitsEndWhen interrupted([&] { return signals.has_raised(); });
    work();
  } catch (...) {
    signals.rethrow();
    throw;
  }
  signals.rethrow();
}

// Only the main thread gets signals.
void wait_aside(std::function<void()> work) {
  if (!is_main_thread() || stage != Stage::running) return wait_here(work);
  const auto aside = std::make_shared<Aside>();
  std::future<void> end = start_aside(std::move(work), aside);
  wait_here([&] {
    try {
      detail::wait_unless_over(end);
    } catch (const Error&) {
      aside->is_given_up = true;
      end.wait_for(8 * WaitsEndWhen::interval);  // Nearly all work has noticed by then.
      throw;
    }
    end.get();
  });
}

// A user's function may import the module that is calling.
void share_unfinished_modules() {
  if (!has_users_functions || own_calls_into_python > 0 || stage != Stage::running) return;
  Function(from_package("_imports", "share_unfinished_modules"), {})(py::tuple());
}

// A destructor cannot raise, so Python does that before its next instruction.
void raise_soon(const PythonError& error) {
  const auto raise = [](void* exception) {
    const auto owned = py::reinterpret_steal<py::object>(static_cast<PyObject*>(exception));
    PyErr_SetObject(py::type::handle_of(owned).ptr(), owned.ptr());
    return -1;
  };
  Py_AddPendingCall(raise, error.exception().inc_ref().ptr());
}

// PyTorch takes the GIL back in a destructor, so a thread that is unwound there ends the process.
void sleep_instead_of_terminating() {
  static const std::terminate_handler usual = std::get_terminate();
  std::set_terminate([] {
    while (!is_main_thread() && Py_IsInitialized() == 0 && !std::current_exception()) pause();
    usual();
  });
}

// Workers may still be inside a function of the user's, or about to drop a tensor that it made.
void begin_exit() {
  constexpr auto patience = std::chrono::seconds(1);
  stage = Stage::exiting;
  sleep_instead_of_terminating();
  const WithoutGil released;
  const SteadyClock::time_point deadline = SteadyClock::now() + patience;
  while (SteadyClock::now() < deadline &&
         (has_unfinished_threads() || (has_entered_from_worker && detail::has_other_jobs()))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// A thread that is still busy can no longer finish, and may be using statics. So the process ends
// with its own status, but without waiting for jobs or running destructors.
void end_exit() {
  stage = Stage::ended;
  if (!has_unfinished_threads() && calls_into_hodcart == 0) return;
  detail::forsake_jobs_at_exit();
  const auto leave = [](int status, void* /*unused*/) {
    std::fflush(nullptr);
    std::_Exit(status);
  };
  on_exit(leave, nullptr);
}

void forget_other_threads() {
  main_thread = pthread_self();
  calls_into_python = own_calls_into_python;
  calls_into_hodcart = own_calls_into_hodcart;
  threads_aside = 0;
  has_entered_from_worker = false;
}

}  // namespace

WithGil::WithGil() {
  ++calls_into_python;
  if (stage == Stage::ended || is_left_behind()) {
    --calls_into_python;
    detail::fail_system("Python is exiting");
  }
  ++own_calls_into_python;
  const bool is_new_to_python = PyGILState_GetThisThreadState() == nullptr;
  before_ = or_sleep_for_ever(PyGILState_Ensure);
  static constinit thread_local bool has_been_kept = false;
  if (!is_new_to_python || std::exchange(has_been_kept, true)) return;
  has_entered_from_worker = true;
  thread_local const KeptThreadState kept;
}

WithGil::~WithGil() {
  or_sleep_for_ever([&] { PyGILState_Release(before_); });
  --own_calls_into_python;
  --calls_into_python;
}

WithoutGil::WithoutGil() {
  ++calls_into_hodcart;
  ++own_calls_into_hodcart;
  state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  or_sleep_for_ever([&] { PyEval_RestoreThread(state_); });
  --own_calls_into_hodcart;
  --calls_into_hodcart;
}

Held::Held(py::object object) : object_(object.release().ptr(), drop_reference) {}

PythonError::PythonError(const py::error_already_set& raised, bool is_fatal)
    : PythonError(with_traceback(raised), is_fatal) {}

PythonError::PythonError(const py::object& exception, bool is_fatal)
    : Error(summary_of(exception), is_fatal ? ErrorKind::system : kind_for(exception)),
      exception_(exception) {}

Function::Function(py::handle function, py::handle owner)
    : is_weak_(owner && PyType_SUPPORTS_WEAKREFS(Py_TYPE(function.ptr())) != 0),
      function_(is_weak_ ? py::object(py::weakref(function, py::handle()))
                         : py::reinterpret_borrow<py::object>(function)) {
  if (is_weak_) owner.attr("append")(function);
  has_users_functions = true;
}

py::object Function::operator()(const py::tuple& arguments) const {
  const py::object function =
      is_weak_ ? function_.get()() : py::reinterpret_borrow<py::object>(function_.get());
  if (function.is_none()) detail::fail_system("the owner of its function has been collected");
  PyObject* const result =
      or_sleep_for_ever([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void run_here(c10::function_ref<void()> work) {
  share_unfinished_modules();
  wait_here(work);
}

void run_aside(std::function<void()> work) {
  share_unfinished_modules();
  wait_aside(std::move(work));
}

void dispose(std::shared_ptr<void> owner, bool waits) noexcept {
  // The collector may run inside any function, and so on the very worker that would be waited for.
  const bool may_be_awaited = own_calls_into_python > 0 || this_worker() >= 0;
  const bool may_never_end = stage != Stage::running && has_unfinished_threads();
  std::function<void()> drop = [owner = std::move(owner)]() mutable { owner.reset(); };
  try {
    if (waits && !may_be_awaited && !may_never_end) return wait_aside(std::move(drop));
    start_aside(std::move(drop), std::make_shared<Aside>());
  } catch (const PythonError& interruption) {
    raise_soon(interruption);
  } catch (const std::exception& error) {
    detail::log_line("could not close in the background: ", error.what());
  }
}

bool is_left_behind() { return stage != Stage::running && !is_main_thread(); }

// An import statement would fail once Python has begun to exit.
py::object from_package(const char* module, const char* name) {
  static PyObject* const package = py::module_::import("hodcart").release().ptr();
  return py::handle(package).attr(module).attr(name);
}

void watch_interpreter() {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<pthread_t>();
  pthread_atfork(nullptr, nullptr, forget_other_threads);
  py::module_::import("atexit").attr("register")(py::cpp_function(begin_exit));
  Py_AtExit(end_exit);
}

}  // namespace hodcart::python
