// Inbox, Outbox and shared memory.

#include <hodcart/detail/text.hpp>
#include <hodcart/detail/waits.hpp>
#include <hodcart/ipc.hpp>

#include "define.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(Departure::Cause, closed, died, dropped)
HODCART_MEMBERS(Departure, pid, cause, error)
HODCART_MEMBERS(InboxOptions, on_leave)

namespace python {

template <>
struct Conversion<Departure> {
  static py::object to(const Departure& departure) { return python_record("Departure", departure); }
};

namespace {

/// A send on another thread may outlast `close`.
struct OpenOutbox {
  std::shared_ptr<Outbox> outbox;
};

using Seconds = std::chrono::duration<double>;

/// Calls `attempt` with short timeouts until it returns true. Raises TimeoutError if it never does.
void attempt_for(py::handle timeout, const char* late, c10::function_ref<bool(Seconds)> attempt) {
  const auto seconds = from_python<std::optional<double>>({timeout, "timeout", {}});
  const detail::Instant deadline =
      seconds ? detail::deadline_after(Seconds(*seconds)) : detail::never;
  const bool is_done = without_gil([&] {
    for (;; detail::WaitsEndWhen::check()) {
      const Seconds left = deadline - std::chrono::steady_clock::now();
      if (attempt(std::min<Seconds>(left, detail::WaitsEndWhen::interval))) return true;
      if (left <= detail::WaitsEndWhen::interval) return false;
    }
  });
  if (is_done) return;
  PyErr_SetString(PyExc_TimeoutError, late);
  throw py::error_already_set();
}

py::object receive(const Inbox& inbox, py::handle timeout) {
  std::optional<Value> message;
  attempt_for(timeout, "no message came in time", [&](Seconds wait) {
    message = inbox.receive_for(wait);
    return message || inbox.drained();
  });
  if (message) return python_value(*message);
  PyErr_SetString(PyExc_EOFError, "the inbox is closed and empty");
  throw py::error_already_set();
}

void define_inbox(py::module_& module) {
  py::class_<Inbox> inbox(module, "Inbox",
                          "Receives values from the Outboxes of this user's processes, in C++ or "
                          "Python. A loop over it ends once it is closed and empty.");
  define_init(
      inbox, "Inbox(name)", +[](const std::string& name, InboxOptions options) {
        return Inbox(name, std::move(options));
      });
  const auto close = [](const Inbox& self, const py::args& /*exception*/) {
    run_here([&] { self.close(); });
  };
  inbox
      .def("receive", receive, py::arg("timeout") = py::none(),
           "Waits for a message. Raises TimeoutError after so many seconds, and EOFError once the "
           "inbox is closed and empty.")
      .def("close", close, "Ends all sending. What was sent can still be received.")
      .def(
          "drained", [](const Inbox& self) { return without_gil([&] { return self.drained(); }); },
          "Whether it is closed and empty.")
      .def("__iter__",
           [](const py::object& self) { return from_package("_objects", "messages")(self); })
      .def("__enter__", [](const py::object& self) { return self; })
      .def("__exit__", close);
}

void define_outbox(py::module_& module) {
  py::class_<OpenOutbox> outbox(
      module, "Outbox",
      "One sender's queue to an Inbox. It waits `connect_timeout` seconds for that to appear.");
  define_init(
      outbox, "Outbox(name, connect_timeout?, capacity?)",
      +[](const std::string& name, std::optional<double> timeout,
          std::optional<std::int64_t> capacity) {
        OutboxOptions options;
        constexpr double longest = 1e9;
        if (timeout)
          options.connect_timeout =
              std::chrono::ceil<std::chrono::milliseconds>(Seconds(std::min(longest, *timeout)));
        options.capacity = capacity.value_or(options.capacity);
        return OpenOutbox{std::make_shared<Outbox>(name, options)};
      });
  const auto close = [](OpenOutbox& self, const py::args& /*exception*/) { self.outbox.reset(); };
  outbox
      .def(
          "send",
          [](const OpenOutbox& self, py::handle message, py::handle timeout) {
            const Value value = value_in(message);
            const std::shared_ptr<Outbox> open = self.outbox;
            if (!open) detail::fail("this Outbox has been closed");
            attempt_for(timeout, "the queue stayed full",
                        [&](Seconds wait) { return open->send_for(value, wait); });
          },
          py::arg("value"), py::arg("timeout") = py::none(),
          "Waits while the queue is full. Tensors in shared memory go by reference, and others are "
          "copied.")
      .def("close", close, "What was sent arrives all the same.")
      .def("__enter__", [](const py::object& self) { return self; })
      .def("__exit__", close);
}

}  // namespace

void define_processes(py::module_& module) {
  define_inbox(module);
  define_outbox(module);
  define(
      module, "shared_empty(sizes, dtype?)", "An uninitialised tensor in shared memory.",
      +[](const std::vector<std::int64_t>& sizes, std::optional<at::ScalarType> dtype) {
        return shared_empty(sizes, dtype.value_or(at::kFloat));
      },
      Runs::here);
  define(module, "to_shared(tensor)",
         "The tensor itself if it is in shared memory, and else a copy there.", &to_shared,
         Runs::here);
  define(module, "is_shared(tensor)", "Whether an Outbox would send the tensor by reference.",
         &is_shared, Runs::here);
}

}  // namespace python
}  // namespace hodcart
