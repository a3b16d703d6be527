#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <vector>

namespace tensorspool::runtime {

/// A TensorList: slots that are unset or hold a tensor. Only its sole owner may change it: see takeList().
///
/// A list stores itself in one of two ways, and moves from the first to the second when it must.
///
/// Dense, while all elements are numbers of one shape. Generated code reads and writes this form inline.
///
///     data     [ element 0 | element 1 | ????????? | element 3 | spare ... ]   one buffer, which doubles
///     isSet    [     1     |     1     |     0     |     1     |   0   ... ]
///                                                     length = 4 ^    capacity ^
///
/// General, for uneven elements, strings and nested lists: a counted reference and a shape per slot.
class List final : public Object {
public:
  /// `length` unset slots. A negative `maxLength` is no limit.
  List(DType dtype, const Shape& declaredShape, int64_t length = 0, int64_t maxLength = -1);
  List(const List& other);
  /// A slot per row. Shares the memory of `rows`, which has rank 1 or more, until the first write.
  static Ref<List> ofRows(Tensor rows, const Shape& declaredShape);
  /// A slot per item, in general storage. Items without a value are unset.
  static Ref<List> ofItems(DType dtype, std::vector<Tensor> items, const Shape& declaredShape);

  DType dtype() const { return dtype_; }
  /// May be partial. Writes do not refine it.
  const Shape& declaredShape() const { return declaredShape_; }
  int64_t length() const { return length_; }
  int64_t maxLength() const { return maxLength_; }

  // No method checks an index, a dtype or the declared shape: kernels do, each in its own words.
  bool isSet(int64_t index) const {
    return isDense() ? isSet_[index] : !items_.empty() && items_[index].hasValue();
  }
  /// An unset slot that may not be read, as one of an eager array after a read.
  bool isCleared(int64_t index) const { return !items_.empty() && items_[index].rank == Item::kCleared; }
  void clear(int64_t index);
  /// The first set slot from `index` on; length() if there is none.
  int64_t nextSet(int64_t index) const;
  int64_t setCount() const;
  /// Of a set slot.
  Shape shapeAt(int64_t index) const { return isDense() ? denseShape_ : items_[index].shape(); }
  const void* dataAt(int64_t index) const {
    return isDense() ? data_ + index * elementBytes_ : items_[index].data;
  }
  /// The element of a set slot, which later writes to the list do not affect.
  Tensor get(int64_t index) const;
  /// The same, but perhaps borrowed, and so good only until the list changes.
  Tensor borrow(int64_t index) const;
  void set(int64_t index, const Tensor& item);
  /// Appends. Large items are kept by reference, since what is pushed is usually popped rather than stacked.
  void push(const Tensor& item);
  /// Appends each row of a tensor of numbers. The list is dense with rows of that shape, or has no slot yet.
  void appendRows(const Tensor& rows);
  void resize(int64_t length);
  /// Changes the declared shape, and lifts the limit on the length.
  void redeclare(const Shape& declaredShape);

  bool isDense() const { return denseShape_.hasRank(); }
  /// The shape that all set slots of a dense list have.
  const Shape& denseShape() const { return denseShape_; }
  bool anySet() const;
  /// All slots of a dense list as one tensor, without a copy if all are set. Unset slots read as zeros.
  Tensor denseRows() const;
  /// The memory of a slot of a dense list, which nobody else sees.
  void* denseSlotToUpdate(int64_t index);

private:
  friend struct Layout;
  /// A tensor in one cache line. One of a higher rank than fits is kept whole, by its owner.
  struct Item {
    static constexpr int64_t kUnset = -1, kCleared = -2, kMostDims = 5;
    Item() = default;
    explicit Item(Tensor tensor);
    bool hasValue() const { return rank >= 0; }
    Shape shape() const;
    Tensor tensor(DType dtype) const;

    Ref<Object> owner;
    void* data = nullptr;
    int64_t rank = kUnset;
    int64_t dims[kMostDims];
  };

  bool suitsDenseStorage(const Tensor& first) const;
  void becomeDense(const Shape& shape);
  void becomeGeneral();
  void makeRoomToAppend(int64_t count);
  void moveToFreshStorage(int64_t capacity);

  DType dtype_;
  Shape declaredShape_;
  int64_t length_;
  int64_t maxLength_;

  Shape denseShape_ = Shape::unranked();
  Ref<Object> storage_;
  Ref<Buffer> flags_;
  std::byte* data_ = nullptr;
  bool* isSet_ = nullptr;
  int64_t elementBytes_ = 0;
  /// How many slots `storage_` has room for; 0 unless it is a Buffer of ours.
  int64_t capacity_ = 0;

  /// Empty while no slot has been set.
  std::vector<Item> items_;
};

/// The list in a scalar variant tensor. Throws InvalidArgument for anything else.
const List& listIn(const Tensor& handle);
/// The same list, ready to be changed: a copy, unless `handle` was the only reference to it.
Ref<List> takeList(Tensor handle);
inline Tensor handleOf(Ref<List> list) { return Tensor::ofObject(DType::Variant, std::move(list)); }

} // namespace tensorspool::runtime
