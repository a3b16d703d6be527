#pragma once

#include "tensorspool/runtime/Program.h"

#include <chrono>
#include <unordered_map>

namespace tensorspool::runtime {

/// Divides the time of the calling thread among ops, for as long as it lives. Kernels report to it
/// themselves. Generated code does so only in a second version of itself, which has marks between its ops.
class Stopwatch {
public:
  enum class Kind { Generated, Kernel, Host };
  struct Lap {
    Origin origin; ///< Empty for the time outside all loops and marked ops.
    Kind kind = Kind::Generated;
    std::chrono::nanoseconds time{};
    int64_t copies = 0; ///< Of lists and large tensors.
  };

  /// `marked` runs in place of the program's own code. Both may be null.
  Stopwatch(const Program* program, Program::Entry marked);
  Stopwatch(const Stopwatch&) = delete;
  ~Stopwatch();

  static Stopwatch* running() {
    return count_.load(std::memory_order_relaxed) > 0 ? onThisThread() : nullptr;
  }
  static Program::Entry entryOf(const Program& program, Program::Entry usual);
  static void noteCopy(int64_t bytes);

  /// The label is the op, the node and the function, each ending in a zero.
  void mark(const char* label);
  std::vector<Lap> laps();

  class InKernel {
  public:
    explicit InKernel(const Site& site) : watch_(running()), outer_(watch_ ? watch_->enter(site) : nullptr) {}
    InKernel(const InKernel&) = delete;
    ~InKernel() {
      if (watch_) [[unlikely]]
        watch_->switchTo(outer_);
    }

  private:
    Stopwatch* watch_;
    Lap* outer_;
  };

private:
  static Stopwatch*& onThisThread();
  /// These return the lap that was running.
  Lap* enter(const Site& site);
  Lap* switchTo(Lap* lap);

  static inline std::atomic<int> count_;
  const Program* program_;
  Program::Entry marked_;
  Stopwatch* outer_;
  /// By the address of the label or the site.
  std::unordered_map<const void*, Lap> laps_;
  Lap* lap_;
  int64_t listCopies_;
  std::chrono::steady_clock::time_point since_;
};

/// What generated code calls at a mark.
extern "C" void tensorspool_mark(const char* label);

} // namespace tensorspool::runtime
