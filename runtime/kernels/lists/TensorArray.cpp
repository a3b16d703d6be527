#include "TensorArray.h"

#include "common/Inputs.h"
#include "elementwise/Arithmetic.h"

namespace tensorspool::runtime {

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
  require(index >= 0 && (index < size() || grows()), "Tried to write to index ", index,
          " but array is not resizeable and size is: ", size());
  if (index >= size())
    slots_.resize(index + 1);
  auto requireBecause = [&](bool condition, const auto&... reason) {
    require(condition, "Could not write to TensorArray index ", index, " because ", reason...);
  };
  requireBecause(value.dtype() == dtype(), "the value dtype is ", value.dtype(), " but TensorArray dtype is ",
                 dtype(), ".");
  requireBecause(compatible(options_.elementShape, value.shape()), "the value shape is ", value.shape(),
                 " which is incompatible with the TensorArray's inferred element shape: ",
                 options_.elementShape, " (consider setting infer_shape=False).");
  if (options_.hasIdenticalShapes)
    options_.elementShape = value.shape();
  Slot& slot = slots_[index];
  requireBecause(!slot.isRead, "it has already been read.");
  requireBecause(!slot.isWritten || options_.isGradient, "it has already been written to.");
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
  require(index >= 0 && (index < size() || options_.isGradient), "Tried to read from index ", index,
          " but array size is: ", size());
  if (index >= size() || !slots_[index].isWritten) {
    require(options_.elementShape.isFull(), "Could not read from TensorArray index ", index,
            ", which was never written, and the element shape is not fully defined: ", options_.elementShape);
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
