// Running some steps of a loop, for the first time or again.
#pragma once

#include "Journal.h"
#include "Meter.h"
#include "tensorspool/runtime/Tapes.h"

#include <functional>

namespace tensorspool::runtime {

/// One loop of a program.
struct Loop final : Object {
  enum Role : int64_t {
    State,      ///< What the next steps depend on.
    Output,     ///< A list that the steps only write to. Its length is all that a checkpoint needs.
    FixedTape,  ///< Each step pushes one small item of a static shape.
    UnevenTape, ///< Has to be weighed as it grows.
  };

  explicit Loop(const Site& site);
  static Ref<LoopCode> codeOf(const Site& site);

  Ref<LoopCode> code;
  Program program;
  std::vector<Role> roles;
  /// The variables that are tapes.
  std::vector<size_t> tapes;
  /// What a step adds to the fixed tapes.
  int64_t fixedBytes;
  /// The longest tapes since the last that were too long for the allocator to recycle.
  std::atomic<int64_t> usualBytes = 0;
};

/// What an outermost loop shares with the loops inside it.
struct Nest {
  explicit Nest(std::shared_ptr<Budget> budget) : budget(std::move(budget)) {}
  Nest(const Nest&) = delete;
  ~Nest();
  /// For entries in the journal.
  void charge(int64_t bytes);

  const std::shared_ptr<Budget> budget;
  Journal journal;
  int64_t journalBytes = 0;
  /// The owners of what the outermost loop reads from outside.
  ObjectSet given;
};

/// One call of a loop's code, which goes on until the tapes have a number of bytes.
struct Run {
  /// Null unless the thread is running the steps of a loop under a limit.
  static Run* current() { return CallScope::current() ? CallScope::current()->run : nullptr; }

  /// Counts a step's pushes, and says whether there is room for another. The arguments are the uneven tapes.
  bool goesOn(const KernelCall& call);
  void note(int64_t key, const Tensor& value);

  std::shared_ptr<Nest> nest;
  Journal::Place& place;
  /// Whether the steps have run before, and so must have no effect.
  bool repeats;
  int64_t room, fixedBytes;

  Meter meter;
  int64_t steps = -1, unevenBytes = 0, notedBytes = 0;
  std::vector<int64_t> weighedLengths;
  bool isFull = false;
};

/// What `draw` gives, which moves a stateful op's generator on by `blocks`. A repeated step gets what it got
/// the first time, and moves nothing.
Philox drawOnce(const Site& site, uint64_t blocks, const std::function<Philox()>& draw);

} // namespace tensorspool::runtime
