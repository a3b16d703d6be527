#pragma once

#include "History.h"

namespace tensorspool::runtime {

/// Stands for the list that a long loop pushed to. Only its sole owner may pop it.
class Tape final : public Object {
public:
  /// All of one of the history's tapes, which began as `empty`.
  Tape(std::shared_ptr<History> history, size_t index, Tensor empty);
  Tape(const Tape& other);

  const History& history() const { return *history_; }
  int64_t length() const { return itemsBefore_ + listIn(part_).length(); }
  /// The last items, as far as they are at hand.
  List* part() const { return part_.object<List>(); }
  /// The same, ready to be changed, and not empty unless the tape is.
  List& partToPop();
  const List& whole() const;

  /// Whether the generated code that has the tape does nothing but pop it, and so may take its part for it.
  bool isOnlyPopped = false;

private:
  std::shared_ptr<History> history_;
  size_t index_;
  /// What comes before `part_`.
  int64_t stepsBefore_, itemsBefore_;
  Tensor part_;
  mutable Ref<List> whole_;
};

} // namespace tensorspool::runtime
