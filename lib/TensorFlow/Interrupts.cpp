#include "tensorspool/TensorFlow/Interrupts.h"

#include <chrono>
#include <csignal>
#include <mutex>
#include <pthread.h>
#include <thread>

namespace tensorspool::interop {

/// Slots form a list that only grows, so that a signal handler can walk it.
struct alignas(64) Interruptible::Slot {
  std::atomic<bool> stop = false;
  std::atomic<AtCtrlC> response = AtCtrlC::GoOn;
  std::atomic<bool> sawCtrlC = false;
  std::atomic<bool> taken = true;
  Slot* next = nullptr;
};

namespace {

using Slot = Interruptible::Slot;

/// A kernel or a compilation cannot be stopped midway. Exit waits this long for one.
constexpr std::chrono::seconds kLongestWait{10};
constexpr itimerspec kNearlyDone = {.it_value = {.tv_nsec = 500'000'000}};

std::atomic<Slot*> slots;
std::atomic<bool> exiting;
std::atomic<bool> ctrlCStops;
std::atomic<void (*)(int)> nextHandler;

/// Stops the work that saw Ctrl-C and still runs. Made on first use, as it takes a thread.
timer_t graceTimer;
std::atomic<bool> hasGraceTimer;

void makeGraceTimer() {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = [](sigval) {
    for (Slot* slot = slots; slot; slot = slot->next)
      if (slot->sawCtrlC)
        slot->stop = true;
  };
  hasGraceTimer = hasGraceTimer || timer_create(CLOCK_MONOTONIC, &event, &graceTimer) == 0;
}

Slot* takeSlot() {
  [[maybe_unused]] static const int forgetsOtherThreads = pthread_atfork(nullptr, nullptr, [] {
    for (Slot* slot = slots; slot; slot = slot->next)
      slot->taken = false;
    hasGraceTimer = false;
  });
  for (Slot* slot = slots; slot; slot = slot->next)
    if (!slot->taken.load(std::memory_order_relaxed) && !slot->taken.exchange(true))
      return slot;
  auto* slot = new Slot{.next = slots};
  while (!slots.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

void onCtrlC(int signal) {
  nextHandler.load()(signal);
  if (!ctrlCStops)
    return;
  for (Slot* slot = slots; slot; slot = slot->next)
    if (slot->response == AtCtrlC::Stop)
      slot->stop = true;
    else if (slot->response == AtCtrlC::StopUnlessNearlyDone)
      slot->sawCtrlC = true;
  if (hasGraceTimer)
    timer_settime(graceTimer, 0, &kNearlyDone, nullptr);
}

struct sigaction presentAction() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  return action;
}

/// Python's handler is a plain function. Other actions are not ours to wrap.
bool canWrap(const struct sigaction& action) {
  return !(action.sa_flags & SA_SIGINFO) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
         action.sa_handler != onCtrlC;
}

} // namespace

Interruptible::Interruptible(AtCtrlC response) : slot_(takeSlot()) {
  if (response == AtCtrlC::StopUnlessNearlyDone && !hasGraceTimer)
    makeGraceTimer();
  slot_->response.store(response, std::memory_order_relaxed);
  slot_->sawCtrlC.store(false, std::memory_order_relaxed);
  slot_->stop.store(false, std::memory_order_relaxed);
}

Interruptible::~Interruptible() { slot_->taken.store(false, std::memory_order_release); }

const std::atomic<bool>& Interruptible::flag() const { return slot_->stop; }

bool isWatchingCtrlC() { return !canWrap(presentAction()); }

void watchCtrlC(bool raisesKeyboardInterrupt) {
  struct sigaction action = presentAction();
  if (!canWrap(action))
    return;
  ctrlCStops = raisesKeyboardInterrupt;
  // Any later handler may be someone's wrapper of ours, and to call that would never end.
  if (void (*none)(int) = nullptr;
      !nextHandler.compare_exchange_strong(none, action.sa_handler) && none != action.sa_handler)
    return;
  action.sa_handler = onCtrlC;
  sigaction(SIGINT, &action, nullptr);
}

void stopAllWork() {
  exiting = true;
  auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  for (Slot* slot = slots; slot; slot = slot->next)
    while (slot->taken && std::chrono::steady_clock::now() < deadline) {
      slot->stop = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

bool isExiting() { return exiting; }

} // namespace tensorspool::interop
