#include "TensorArray.h"

#include "common/Inputs.h"
#include "elementwise/Arithmetic.h"

namespace tensorspool::runtime {

void requireSlotToRead(bool exists, int64_t index, int64_t size) {
  require(index >= 0 && exists, "Tried to read from index ", index, " but array size is: ", size);
}

void requireSlotToWrite(bool exists, int64_t index, int64_t size) {
  require(index >= 0 && exists, "Tried to write to index ", index,
          " but array is not resizeable and size is: ", size);
}

void requireItemFits(int64_t index, const Shape& item, const Shape& elementShape) {
  require(compatible(elementShape, item), "Could not write to TensorArray index ", index,
          " because the value shape is ", item,
          " which is incompatible with the TensorArray's inferred element shape: ", elementShape,
          " (consider setting infer_shape=False).");
}

void requireUnwritten(bool isUnwritten, int64_t index) {
  require(isUnwritten, "Could not write to TensorArray index ", index,
          " because it has already been written to.");
}

void requireShapeOfZeros(int64_t index, const Shape& elementShape) {
  require(elementShape.isFull(), "Could not read from TensorArray index ", index,
          ", which was never written, and the element shape is not fully defined: ", elementShape);
}

Tensor noRows(DType dtype, const Shape& shape) {
  if (!shape.isFull())
    fail(Code::Unimplemented, "Tensor array has size zero, but element shape ", shape,
         " is not fully defined. Currently only static shapes are supported when packing zero-size "
         "TensorArrays.");
  return Tensor(dtype, Shape{0}.append(shape));
}

void TensorArray::requireOpen() const { require(!isClosed_, "TensorArray has already been closed."); }

int64_t TensorArray::size() const {
  requireOpen();
  return std::ssize(slots_);
}

void TensorArray::markSplit(int64_t size) {
  if (!options_.isGradient)
    splitSize_ = size;
}

void TensorArray::refineElementShape(const Shape& shape) {
  options_.elementShape = mergeOrFail(options_.elementShape, shape);
}

void TensorArray::write(int64_t index, Tensor value) {
  requireSlotToWrite(index < size() || grows(), index, size());
  if (index >= size())
    slots_.resize(index + 1);
  auto requireBecause = [&](bool condition, const auto&... reason) {
    require(condition, "Could not write to TensorArray index ", index, " because ", reason...);
  };
  requireBecause(value.dtype() == dtype(), "the value dtype is ", value.dtype(), " but TensorArray dtype is ",
                 dtype(), ".");
  requireItemFits(index, value.shape(), options_.elementShape);
  if (options_.hasIdenticalShapes)
    options_.elementShape = value.shape();
  Slot& slot = slots_[index];
  requireBecause(!slot.isRead, "it has already been read.");
  requireUnwritten(!slot.isWritten || options_.isGradient, index);
  requireBecause(!slot.isWritten || slot.shape == value.shape(), "the existing shape is ", slot.shape,
                 " but the new input shape is ", value.shape(), ".");
  if (slot.value.hasValue()) {
    requireBecause(dtype() != DType::Bool && !holdsObjects(dtype()), "values of type ", dtype(),
                   " cannot be added.");
    slot.value.makeWritable();
    addInto(slot.value, value);
    return;
  }
  slot.shape = value.shape();
  slot.value = std::move(value);
  slot.isWritten = true;
}

Tensor TensorArray::read(int64_t index) {
  requireSlotToRead(index < size() || options_.isGradient, index, size());
  if (index >= size() || !slots_[index].isWritten) {
    requireShapeOfZeros(index, options_.elementShape);
    Slot zeros{.shape = options_.elementShape, .isWritten = true};
    if (index >= size())
      slots_.resize(index + 1, zeros);
    slots_[index] = zeros;
  }
  Slot& slot = slots_[index];
  require(
      !slot.isCleared, "Could not read index ", index,
      " twice because it was cleared after a previous read (perhaps try setting clear_after_read = false?).");
  if (!slot.value.hasValue())
    slot.value = Tensor::zeros(dtype(), slot.shape);
  slot.isRead = true;
  slot.isCleared = options_.clearsAfterRead;
  return slot.isCleared ? std::exchange(slot.value, {}) : slot.value;
}

void TensorArray::close() {
  slots_.clear();
  isClosed_ = true;
}

Ref<TensorArray> TensorArray::gradient(const std::string& source, const Shape& prefix) {
  requireOpen();
  require(!options_.isGradient, "Unable to create a gradients TensorArray for a gradients TensorArray.");
  options_.grows = false;
  if (auto found = gradients_.find(source); found != gradients_.end())
    return found->second;
  const Shape& own = options_.elementShape;
  Ref<TensorArray> array =
      make<TensorArray>(Options{.dtype = dtype(),
                                .elementShape = own.hasRank() ? Shape(prefix).append(own) : own,
                                .hasIdenticalShapes = options_.hasIdenticalShapes,
                                .isGradient = true},
                        size());
  array->splitSize_ = splitSize_;
  for (int64_t index = 0; index < size(); ++index)
    if (slots_[index].isWritten)
      array->slots_[index] = {.shape = Shape(prefix).append(slots_[index].shape), .isWritten = true};
  return gradients_[source] = array;
}

} // namespace tensorspool::runtime
