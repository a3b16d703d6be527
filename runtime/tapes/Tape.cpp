#include "Tape.h"

#include "common/Inputs.h"

namespace tensorspool::runtime {

Tape::Tape(std::shared_ptr<History> history, size_t index, Tensor empty)
    : history_(std::move(history)), index_(index), stepsBefore_(history_->stepCount()),
      itemsBefore_(history_->lengthOf(index)), part_(std::move(empty)) {}

Tape::Tape(const Tape& other)
    : Object(other), history_(other.history_), index_(other.index_), stepsBefore_(other.stepsBefore_),
      itemsBefore_(other.itemsBefore_), part_(other.part_) {}

List& Tape::partToPop() {
  whole_ = {};
  while (listIn(part_).length() == 0 && itemsBefore_ > 0) {
    std::scoped_lock lock(history_->budget().mutex);
    const History::Chunk& chunk = history_->chunkEndingAt(stepsBefore_);
    part_ = chunk.tapes[index_];
    stepsBefore_ = chunk.firstStep;
    itemsBefore_ -= listIn(part_).length();
  }
  if (!part_.owner()->isUnique())
    part_ = handleOf(make<List>(listIn(part_)));
  return *part();
}

const List& Tape::whole() const {
  std::scoped_lock lock(history_->budget().mutex);
  // Generated code may have popped since.
  if (whole_ && whole_->length() == length())
    return *whole_;
  Ref<List> list = make<List>(part()->dtype(), part()->declaredShape(), length(), part()->maxLength());
  for (Tape rest = *this; rest.length() > 0;) {
    List& items = rest.partToPop();
    for (int64_t index = 0; index < items.length(); ++index)
      list->set(rest.itemsBefore_ + index, items.borrow(index));
    items.resize(0);
  }
  whole_ = std::move(list);
  return *whole_;
}

const List* asList(const Object* object) {
  auto* plain = const_cast<Object*>(object);
  if (const auto* list = objectAs<List>(plain))
    return list;
  const auto* tape = objectAs<Tape>(plain);
  return tape ? &tape->whole() : nullptr;
}

List* listToPop(Object* tape) {
  auto* own = objectAs<Tape>(tape);
  return own && own->isOnlyPopped && own->isUnique() ? own->part() : nullptr;
}

} // namespace tensorspool::runtime
