// Under a limit on a gradient's memory, a long loop's tapes are not lists but recipes: they give up their
// items last to first, and run the loop's steps again for those that were not kept. See runtime/tapes.
#pragma once

#include "tensorspool/runtime/List.h"
#include "tensorspool/runtime/Program.h"

namespace tensorspool::runtime {

/// The compiled steps of one loop, which the pass `checkpointLoops` describes. The op that runs them
/// finds this in its attribute `code`.
struct LoopCode final : Object {
  ProgramImage image;
  Program::Entry entry = nullptr;
  std::shared_ptr<void> keepAlive;
};

/// The list that the object is, or all of a tape as one list, which lives as long as the tape. Null for
/// others.
const List* asList(const Object* object);
/// The list that generated code may pop from in a tape's place. Null if there is none.
List* listToPop(Object* tape);

class Budget;
struct Run;

/// What the loops of one call share. The thread's innermost one is current.
class CallScope {
public:
  explicit CallScope(const RunOptions& options) : options(options), outer_(std::exchange(current_, this)) {}
  CallScope(const CallScope&) = delete;
  ~CallScope() { current_ = outer_; }
  /// Null on a thread that only helps with a call.
  static CallScope* current() { return current_; }

  const RunOptions options;
  std::shared_ptr<Budget> budget;
  /// Of the loop whose steps this call runs, if it does.
  Run* run = nullptr;

private:
  static inline constinit thread_local CallScope* current_ = nullptr;
  CallScope* outer_;
};

} // namespace tensorspool::runtime
