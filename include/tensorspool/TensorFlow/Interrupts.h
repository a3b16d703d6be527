// Stopping compiled code at Ctrl-C and when the interpreter exits.
#pragma once

#include <atomic>

namespace tensorspool::interop {

enum class AtCtrlC {
  GoOn,
  Stop,
  /// For an op in a graph. If it ends soon anyway, TensorFlow gets to raise KeyboardInterrupt and not an
  /// error.
  StopUnlessNearlyDone,
};

/// One piece of work in progress, and the flag that tells it to stop.
class Interruptible {
public:
  explicit Interruptible(AtCtrlC response);
  Interruptible(const Interruptible&) = delete;
  ~Interruptible();
  const std::atomic<bool>& flag() const;

  struct Slot;

private:
  Slot* slot_;
};

/// Whether our handler of SIGINT is in place. Python's `signal.signal` replaces it.
bool isWatchingCtrlC();
/// Puts it in front of the present handler. It stops work only if Ctrl-C is going to raise KeyboardInterrupt.
void watchCtrlC(bool raisesKeyboardInterrupt);

/// Stops all work and waits for it, so that nothing runs while the process takes itself apart.
void stopAllWork();
bool isExiting();

} // namespace tensorspool::interop
