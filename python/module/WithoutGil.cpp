#include "WithoutGil.h"

#include "Module.h"
#include "tensorspool/TensorFlow/Interrupts.h"

#include <optional>
#include <pthread.h>
#include <unistd.h>

namespace tensorspool::python {
namespace {

unsigned long mainThread;

void watchPythonsCtrlC() {
  if (isWatchingCtrlC())
    return;
  nb::module_ signal = nb::module_::import_("signal");
  watchCtrlC(signal.attr("getsignal")(signal.attr("SIGINT")).is(signal.attr("default_int_handler")));
}

void raisePendingSignal() {
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
}

const Bindings bindings([](nb::module_& module) {
  mainThread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { mainThread = PyThread_get_thread_ident(); });
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function(stopAllWork, nb::call_guard<nb::gil_scoped_release>()));
});

} // namespace

void runWithoutGil(llvm::function_ref<void(const std::atomic<bool>&)> work) {
  bool isMain = PyThread_get_thread_ident() == mainThread;
  std::optional<Interruptible> running(isMain ? AtCtrlC::Stop : AtCtrlC::GoOn);
  if (isMain) {
    watchPythonsCtrlC();
    raisePendingSignal();
  }
  auto isAbandoned = [&] { return !isMain && isExiting(); };
  std::exception_ptr error;
  PyThreadState* state = PyEval_SaveThread();
  try {
    if (!isAbandoned())
      work(running->flag());
  } catch (...) {
    error = std::current_exception();
  }
  if (isAbandoned()) {
    running.reset();
    while (true)
      pause();
  }
  PyEval_RestoreThread(state);
  if (error) {
    raisePendingSignal();
    std::rethrow_exception(error);
  }
}

} // namespace tensorspool::python
