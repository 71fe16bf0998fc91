#pragma once

// The rules that keep hodcart's threads and Python's from waiting for each other:
//
// 1. Whatever may wait runs without the GIL, and that includes destructors.
// 2. hodcart's threads enter Python only through WithGil, which refuses once Python has begun to
//    exit.

#include <c10/util/FunctionRef.h>
#include <pybind11/pybind11.h>

#include <functional>
#include <hodcart/error.hpp>
#include <memory>

namespace hodcart::python {

namespace py = pybind11;

/// Holds the GIL, on any thread. Throws Error if Python is exiting and this is not its own thread.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  PyGILState_STATE before_{};
};

/// Lets other threads have the GIL, which this one holds.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// A reference to a Python object that any thread may copy or drop.
class Held {
 public:
  explicit Held(py::object object);
  [[nodiscard]] py::handle get() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

/// A Python exception on its way through C++.
class PythonError : public Error {
 public:
  /// Needs the GIL. `is_fatal` says that no example is to blame, so that none is skipped for it.
  explicit PythonError(const py::error_already_set& raised, bool is_fatal = false);
  PythonError(const py::object& exception, bool is_fatal);
  [[nodiscard]] py::handle exception() const { return exception_.get(); }

 private:
  Held exception_;
};

/// Runs `work` with the GIL, on any thread, and turns what Python raises into PythonError.
template <class Work>
auto in_python(const Work& work) {
  const WithGil gil;
  try {
    return work();
  } catch (const py::error_already_set& raised) {
    throw PythonError(raised);
  } catch (const py::builtin_exception& error) {
    error.set_error();
    throw PythonError(py::error_already_set());
  }
}

/// A user's function. Python's collector cannot see into C++, so with an `owner` the reference is
/// weak, and that list keeps the function alive. A model that holds a loader which calls one of its
/// methods can then be collected.
class Function {
 public:
  Function(py::handle function, py::handle owner);
  /// Needs the GIL.
  py::object operator()(const py::tuple& arguments) const;

 private:
  bool is_weak_;
  Held function_;
};

/// Runs `work` on this thread, without the GIL. A signal whose handler raises ends its waits.
void run_here(c10::function_ref<void()> work);
/// The same on another thread, which a signal can leave behind wherever it is. So `work` owns all
/// that it uses.
void run_aside(std::function<void()> work);

/// Drops the last owner of something whose destructor waits for workers. It needs the GIL, and
/// does not wait for that destructor if this is one of those workers.
void dispose(std::shared_ptr<void> owner, bool waits = true) noexcept;

/// Owns such a thing for a Python object.
template <class T>
class Owner {
 public:
  explicit Owner(std::shared_ptr<T> thing) : thing_(std::move(thing)) {}
  Owner(Owner&&) noexcept = default;
  Owner& operator=(Owner&&) = delete;
  ~Owner() { close(); }

  void close(bool waits = true) noexcept {
    if (thing_) dispose(std::move(thing_), waits);
  }
  [[nodiscard]] std::shared_ptr<T> get() const {
    if (!thing_) throw Error("it has been closed");
    return thing_;
  }

 private:
  std::shared_ptr<T> thing_;
};

/// Whether Python is exiting, and this is a thread that it will not wait for.
bool is_left_behind();

/// A name from one of the package's Python modules.
py::object from_package(const char* module, const char* name);

/// Once, at import: prepares for forks and for Python's exit.
void watch_interpreter();

}  // namespace hodcart::python
