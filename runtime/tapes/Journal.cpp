#include "Journal.h"

#include "Meter.h"

#include <cstring>

namespace tensorspool::runtime {
namespace {

/// Objects are equal if they are one and the same.
bool sameBits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() &&
         (a.data() == b.data() || a.bytes() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

} // namespace

int64_t Journal::Changes::upTo(int64_t use) const {
  return std::ranges::upper_bound(uses, use) - uses.begin() - 1;
}

const Journal::Changes& Journal::changesOf(int64_t key) const {
  auto found = changes_.find(key);
  if (found == changes_.end())
    fail(Code::Internal, "A repeated step took another way than it did at first");
  return found->second;
}

int64_t Journal::noteValue(Place& place, int64_t key, const Tensor& value) {
  int64_t use = place[key].uses++;
  Changes& changes = changes_[key];
  if (!changes.values)
    changes.values = make<List>(value.dtype(), Shape::unranked());
  else if (sameBits(changes.values->borrow(changes.values->length() - 1), value))
    return 0;
  changes.values->push(value);
  changes.uses.push_back(use);
  // Both grow by doubling.
  return 2 * sizeof use + (changes.values->isDense() ? 2 * (value.bytes() + 1) : Meter().weigh(value));
}

Tensor Journal::recallValue(Place& place, int64_t key) const {
  const Changes& changes = changesOf(key);
  return changes.values->get(changes.upTo(place[key].uses++));
}

int64_t Journal::noteDraw(Place& place, int64_t key, Philox generator, uint64_t blocks) {
  Mark& mark = place[key];
  bool follows = mark.uses > 0 && generator.key == mark.next.key && generator.counter == mark.next.counter;
  if (!follows) {
    changes_[key].generators.push_back(generator);
    changes_[key].uses.push_back(mark.uses);
  }
  mark = {mark.uses + 1, generator.skipped(blocks)};
  return follows ? 0 : 2 * sizeof(Mark);
}

Philox Journal::recallDraw(Place& place, int64_t key, uint64_t blocks) const {
  const Changes& changes = changesOf(key);
  Mark& mark = place[key];
  int64_t change = changes.upTo(mark.uses);
  Philox generator = changes.uses[change] == mark.uses ? changes.generators[change] : mark.next;
  mark = {mark.uses + 1, generator.skipped(blocks)};
  return generator;
}

} // namespace tensorspool::runtime
