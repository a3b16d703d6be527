// What lists, arrays and stacks have in common. A slot that is unset holds zeros. So does one past the
// length, unless the list is dirty.
#pragma once

#include "Step.h"

namespace tensorspool::xla {

/// A shape in which the rank or any dimension may be -1.
struct Partial {
  static Partial of(const runtime::Shape& shape);
  static Partial of(const Item& tensor) { return {tensor.rank(), SmallVector<Int>(tensor.numbers)}; }
  /// Of an `element_shape` input.
  static Partial input(Step& at, size_t index);
  static Partial attribute(Step& at, StringRef name) { return of(shapeAttribute(at.op, name)); }

  Int dim(size_t axis) const { return axis < dims.size() ? dims[axis] : -1; }
  Bool isFull() const;
  Bool fits(const Partial& other) const;
  /// Checks that they fit.
  Partial merge(Step& at, const Partial& other) const;
  Partial mergedUnchecked(const Partial& other) const;

  Int rank = -1;
  SmallVector<Int> dims;
};

/// Some slots: a Maybe under a leading axis of `bound`, of which the first `count` matter.
struct Slots {
  Bool active(Builder& b) const { return b.below(count, bound); }
  Bool isSet() const { return equal(maybe.number(0), 1); }

  Item maybe;
  int64_t bound;
  Int count;
};

/// Names the numbers of a list, and does what its ops share.
class List : public Item {
public:
  explicit List(Item item) : Item(std::move(item)) {}
  List(mlir::Type dtype, const Partial& declared, const Int& length, int64_t capacity, Item slots);

  Int& length() { return numbers[0]; }
  /// What a push may not reach; negative for nothing.
  Int& limit() { return numbers[1]; }
  Int& dirty() { return numbers[2]; }
  Partial declared() const { return {numbers[3], SmallVector<Int>(llvm::drop_begin(numbers, 4))}; }
  void declare(const Partial& shape);
  int64_t capacity() const { return bounds[0]; }
  Item& slots() { return parts[0]; }
  Slots all() const { return {parts[0], capacity(), numbers[0]}; }

  Item slot(Builder& b, const Int& index) const;
  Slots slotsAt(Builder& b, const Int& indices, int64_t bound, const Int& count) const;
  void setSlot(Builder& b, const Int& index, const Item& slot);
  /// New slots are unset.
  void resize(Step& at, const Int& length);
  /// The same, unless the list is that long already.
  void lengthenTo(Step& at, const Int& end);
  /// Lengthens the list, if need be, for a write to this index.
  void growTo(Step& at, const Int& index);
  void push(Step& at, const Item& item);
  /// Gives the slot.
  Item pop(Step& at);

  /// The declared shape, or that of the items where they are all `identical`.
  Partial shapeOfItems(Step& at, bool identical);
  /// Checks that the item has the list's dtype and declared shape.
  void checkItem(Step& at, const Item& item) const;
  void checkDType(Step& at, mlir::Type other) const;

private:
  void reserve(Step& at, const Int& length);
};

inline constexpr llvm::StringLiteral
    kWrittenTwice = "Could not write to a slot of the array because it has already been written to",
    kNotIdentical = "The array's elements must have identical shapes",
    kUnsetRead = "Trying to read an unset element, but the element shape is not fully defined",
    kNoElements = "There are no elements, and the element shape is not fully defined";

inline Item setSlot(Item item) { return Item::of(Item::Maybe, Int(1), {std::move(item)}); }
inline Item unsetSlot() { return Item::of(Item::Maybe, Int(0)); }
List reservedList(Step& at, mlir::Type dtype, const Partial& declared, const Int& length);

/// Run-time indices into a list.
struct Indices {
  /// Flattens the operand.
  Indices(Step& at, size_t operand);
  Bool active(Builder& b) const { return b.below(count, bound); }
  /// One more than the largest; 0 if there is none.
  Int end(Builder& b) const;

  Int values, count;
  int64_t bound;
};

/// The item of a slot. An unset one gives zeros of the shape, which `others` may complete.
Item readSlot(Step& at, const Item& slot, mlir::Type dtype, const Partial& shape, const Slots* others);
/// Whether the shape fits every set slot.
Bool fitsAll(Step& at, const Slots& slots, const Partial& shape);
Item stackSlots(Step& at, const Slots& slots, mlir::Type dtype, const Partial& shape);
/// The joined tensor and the lengths. `leading` gives the rows of unset slots, and may be null.
Items concatSlots(Step& at, const Slots& slots, mlir::Type dtype, const Partial& shape, const Item* leading);
/// A slot for each row of a tensor.
Slots unstackRows(Step& at, const Item& tensor);
/// A slot for each of the lengths.
Slots splitRows(Step& at, const Item& tensor, const Item& lengths);
/// The slots of a list of this capacity that has only these rows. The last row for an index wins.
Item spreadSlots(Step& at, const Slots& rows, const Indices& indices, int64_t capacity);

/// As AddN does on variants. Only what is `active` is checked.
Item sumItems(Step& at, const Item& left, const Item& right, ArrayRef<int64_t> lead = {},
              const Bool& active = true);
Item zerosLike(Builder& b, const Item& item);

} // namespace tensorspool::xla
