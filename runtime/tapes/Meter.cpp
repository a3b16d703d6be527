#include "Meter.h"

#include "Tape.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Abi.h"
#include "tensorspool/runtime/Variants.h"

namespace tensorspool::runtime {
namespace {

/// The smallest block, and the Buffer that owns it.
constexpr int64_t kBufferBytes = 2 * kAlignment;
/// Below this, looking for a duplicate costs more than counting it does.
constexpr int64_t kSharedBytes = 4096;

} // namespace

int64_t Meter::weigh(const Tensor& value) {
  int64_t bytes = kAlignment; // A slot of a list.
  if (!value.hasValue() || (given_ && given_->contains(value.owner())))
    return bytes;
  if (!holdsObjects(value.dtype()))
    return value.bytes() < kSharedBytes || isNew(value.data()) ? bytes + kBufferBytes + value.bytes() : bytes;
  for (Object* object : value.elements<Object*>())
    bytes += kAlignment + weighObject(object);
  return bytes;
}

int64_t Meter::weighItems(const List& list, int64_t first) {
  if (list.isDense())
    return (list.length() - first) * (list.denseShape().size() * sizeOf(list.dtype()) + 1);
  int64_t bytes = 0;
  for (int64_t index = list.nextSet(first); index < list.length(); index = list.nextSet(index + 1))
    bytes += weigh(list.borrow(index));
  return bytes;
}

int64_t Meter::weighObject(Object* object) {
  if (auto* list = objectAs<List>(object)) {
    if (!list->isUnique() && !isNew(list))
      return 0;
    // A dense list also keeps the room that it has not used yet.
    int64_t room = list->isDense() ? Layout::cursorOf(*list, list->dtype(), list->denseShape()).room : 0;
    return sizeof(List) + 2 * kBufferBytes + weighItems(*list, std::min<int64_t>(list->length() - room, 0));
  }
  if (auto* tape = objectAs<Tape>(object)) {
    inInnerLoops += isNew(&tape->history()) ? tape->history().bytes() : 0;
    return sizeof(Tape) + weighObject(tape->part());
  }
  if (const auto* text = objectAs<String>(object))
    return std::ssize(text->text);
  int64_t bytes = 0;
  if (const auto* optional = objectAs<Optional>(object); optional && optional->values)
    for (const Tensor& value : *optional->values)
      bytes += sizeof(Tensor) + weigh(value);
  if (const auto* ragged = objectAs<Ragged>(object)) {
    bytes += weigh(ragged->values);
    for (const Tensor& splits : ragged->splits)
      bytes += weigh(splits);
  }
  return bytes;
}

} // namespace tensorspool::runtime
