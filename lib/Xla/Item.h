// How a value of the program is held in tensors of static shape.
//
//   a tensor of shape [n, 3]   data: [bound, 3]    numbers: n, 3
//   a list of those            numbers: length, ...
//     its slots                numbers: set[capacity]
//       their tensors          data: [capacity, bound, 3]    numbers: n[capacity], 3
//
// Inside a list, every tensor and every number that is not known has the list's capacity as one more leading
// axis. Uneven elements and nested lists need nothing else. Data past a tensor's size may be anything.
#pragma once

#include "Builder.h"

namespace tensorspool::xla {

/// The most elements of an integer tensor that are followed one by one.
inline constexpr int64_t kMostElements = 32;

struct Item {
  enum Kind {
    Unreached, ///< No run computes it, as far as is known.
    Tensor,    ///< The numbers are its sizes.
    List,      ///< See Lists.h. The one part is a Maybe, the slots.
    Maybe, ///< A slot or an optional. The first number is 1 where the parts are there; else they are zeros.
    Record,
    Rows,    ///< A vector of encoded ragged rows. The one part is a list of them.
    Row,     ///< One encoded row. The one part is its tensor.
    Handle,  ///< The number is a cell of the state.
    Foreign, ///< A string or another object, which only an assertion can use.
  };

  static Item tensor(Value data);
  static Item tensor(Value data, ArrayRef<Int> sizes);
  static Item of(Kind kind, ArrayRef<Int> numbers, std::vector<Item> parts = {});

  explicit operator bool() const { return kind != Unreached; }
  int rank() const { return bounds.size(); }
  bool isStatic() const { return allKnown(numbers); }
  /// Absent numbers are -1, and absent parts Unreached.
  Int number(size_t index) const { return index < numbers.size() ? numbers[index] : -1; }
  const Item& part(size_t index) const;

  Kind kind = Unreached;
  mlir::Type dtype; ///< Of a tensor, or of a list's items.
  Dims bounds;      ///< Of a tensor's data without the leading axes; a list's capacity.
  Value data;
  SmallVector<Int> numbers;
  /// What is known of each element of a short integer tensor; their values may be null. Empty for nothing.
  SmallVector<Int> elements;
  std::vector<Item> parts;
};

/// An item without its values: what is known of it before the program runs.
using Layout = Item;

/// A layout that holds both. With `widen`, a range that grows does so all the way. Throws for kinds or ranks
/// that differ.
Layout join(const Layout& a, const Layout& b, bool widen = false);
bool sameLayout(const Layout& a, const Layout& b);

/// These work on items under the leading axes `lead`.
Item convert(Builder& b, const Item& item, const Layout& layout, ArrayRef<int64_t> lead = {});
Item choose(Builder& b, const Bool& condition, const Item& yes, const Item& no, ArrayRef<int64_t> lead = {});

/// The tensors that hold an item, in an order that depends on its layout alone.
SmallVector<Value> leavesOf(const Item& item);
/// An item of the same layout, with each leaf replaced in that order.
Item mapLeaves(Builder& b, const Layout& layout, llvm::function_ref<Value(Value)> replace);
/// For two items of one layout.
Item zipLeaves(Builder& b, const Item& left, const Item& right,
               llvm::function_ref<Value(Value, Value)> combine);

/// The elements of a static integer tensor, in order.
SmallVector<Int> elementsOf(Builder& b, const Item& tensor);
/// A tensor of the given shape, of rank 0 or 1.
Item tensorOf(Builder& b, ArrayRef<Int> elements, ArrayRef<int64_t> dims, mlir::Type dtype);
/// All elements as one Int.
Int integersOf(Builder& b, const Item& tensor);
/// Where the data is within the tensor's size along one axis, or along all. It broadcasts to the data.
Bool insideAlong(Builder& b, const Item& tensor, int axis);
Bool inside(Builder& b, const Item& tensor);

} // namespace tensorspool::xla
