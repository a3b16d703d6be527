#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <map>

namespace tensorspool::runtime {

/// The rules that an array shares with a list that stands for one, in TensorFlow's words.
void requireSlotToRead(bool exists, int64_t index, int64_t size);
void requireSlotToWrite(bool exists, int64_t index, int64_t size);
void requireItemFits(int64_t index, const Shape& item, const Shape& elementShape);
void requireUnwritten(bool isUnwritten, int64_t index);
void requireShapeOfZeros(int64_t index, const Shape& elementShape);
/// The result of joining no items, of which only `shape` is known.
Tensor noRows(DType dtype, const Shape& shape);

/// What the handle of a TensorArrayV3 points to: a mutable array whose slots are written once and may be
/// cleared by a read. Writes to the slots of a gradient array add up instead.
class TensorArray final : public Object {
public:
  struct Options {
    DType dtype;
    Shape elementShape;
    bool grows = false;
    bool clearsAfterRead = true;
    bool hasIdenticalShapes = false;
    bool isGradient = false;
  };
  TensorArray(const Options& options, int64_t size) : options_(options), slots_(size) {}

  DType dtype() const { return options_.dtype; }
  bool grows() const { return options_.grows; }
  /// All of these but close() throw once the array is closed.
  int64_t size() const;
  /// How many slots a concatenation reads: for a gradient array, as many as were split into its origin.
  int64_t concatenatedSize() const { return options_.isGradient && splitSize_ >= 0 ? splitSize_ : size(); }
  void markSplit(int64_t size);
  void refineElementShape(const Shape& shape);
  void write(int64_t index, Tensor value);
  Tensor read(int64_t index);
  void close();
  /// The one gradient array for `source`, whose elements have `prefix` before their own dimensions.
  Ref<TensorArray> gradient(const std::string& source, const Shape& prefix);

private:
  struct Slot {
    Tensor value; ///< A written slot without one holds zeros of `shape`.
    Shape shape;
    bool isWritten = false, isRead = false, isCleared = false;
  };
  void requireOpen() const;

  Options options_;
  std::vector<Slot> slots_;
  int64_t splitSize_ = -1;
  bool isClosed_ = false;
  std::map<std::string, Ref<TensorArray>> gradients_;
};

} // namespace tensorspool::runtime
