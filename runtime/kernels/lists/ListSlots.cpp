// Ops that make a list, or touch one slot of it.
#include "../../tapes/Tape.h"
#include "Families.h"
#include "ListInputs.h"
#include "TensorArray.h"
#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

void emptyList(KernelCall& call) {
  int64_t maxLength = scalarIn(call.input(1), "max_num_elements");
  call.setOutput(0, handleOf(make<List>(call.attribute<DType>("element_dtype"), partialShapeIn(call.input(0)),
                                        0, maxLength)));
}

void reserve(KernelCall& call) {
  Shape shape = partialShapeIn(call.input(0));
  int64_t length = scalarIn(call.input(1), "num_elements");
  require(length >= 0, "The num_elements to reserve must be a non negative number, but got ", length);
  call.setOutput(0, handleOf(make<List>(call.attribute<DType>("element_dtype"), shape, length)));
}

void length(KernelCall& call) {
  const auto* tape = objectAs<Tape>(firstObjectIn(call.input(0)));
  call.setOutput(0, integerScalar(DType::Int32, tape ? tape->length() : listIn(call.input(0)).length()));
}

void elementShape(KernelCall& call) {
  const Shape& shape = listIn(call.input(0)).declaredShape();
  call.setOutput(0, shape.hasRank() ? integerVector(call.outputType(0), shape.dims())
                                    : integerScalar(call.outputType(0), -1));
}

void resize(KernelCall& call) {
  listIn(call.input(0));
  int64_t length = scalarIn(call.input(1), "size");
  require(length >= 0, "TensorListSlice expects size to be non-negative. Got: ", length);
  Ref<List> list = takeList(call.take(0));
  list->resize(length);
  call.setOutput(0, handleOf(std::move(list)));
}

void requireFits(const List& list, const Shape& item) {
  require(compatible(list.declaredShape(), item),
          "Tried to append a tensor with incompatible shape to a list. Op element shape: ", item,
          " list shape: ", list.declaredShape());
}

void pushBack(KernelCall& call) {
  const Tensor& item = call.input(1);
  const List& old = listOf(call, item.dtype());
  requireFits(old, item.shape());
  require(old.maxLength() < 0 || old.length() < old.maxLength(),
          "Tried to push item into a full list list size: ", old.length(),
          " max_num_elements: ", old.maxLength());
  Ref<List> list = takeList(call.take(0));
  list->push(item);
  call.setOutput(0, handleOf(std::move(list)));
}

void pushBackBatch(KernelCall& call) {
  const Tensor& rows = call.input(1);
  requireRankAtLeast(rows, 1, "tensor");
  requireRank(call.input(0), 1, "input_handles");
  requireType(call.input(0), DType::Variant, "input_handles");
  require(rows.dim(0) == call.input(0).size(), "Expected tensor.shape[0] == input_handles.size, but saw ",
          rows.dim(0), " vs. ", call.input(0).size());
  Tensor handles = call.take(0);
  handles.makeWritable();
  Shape shape = rows.shape().from(1);
  for (int64_t index = 0; index < rows.dim(0); ++index) {
    Tensor handle = Tensor::ofObject(DType::Variant, Ref<Object>::share(handles.object(index)));
    handles.setObject(index, {});
    Ref<List> list = takeList(std::move(handle));
    requireFits(*list, shape);
    require(rows.dtype() == list->dtype(), "Invalid data type at index ", index, "; op elements ",
            rows.dtype(), " but list elements ", list->dtype());
    list->push(partOf(rows, shape, index * shape.size()));
    handles.setObject(index, std::move(list));
  }
  call.setOutput(0, std::move(handles));
}

void popTape(KernelCall& call) {
  auto tape = Ref<Tape>::share(call.take(0).object<Tape>());
  if (!tape->isUnique())
    tape = make<Tape>(*tape);
  List& items = tape->partToPop();
  require(items.length() > 0, "Trying to pop from an empty list.");
  call.setOutput(1, items.get(items.length() - 1));
  items.resize(items.length() - 1);
  tape->isOnlyPopped = call.attributes().getOr("spool.only_popped", false);
  call.setOutput(0, Tensor::ofObject(DType::Variant, std::move(tape)));
}

void popBack(KernelCall& call) {
  if (objectAs<Tape>(firstObjectIn(call.input(0))))
    return popTape(call);
  const List& old = listOf(call, call.outputType(1));
  require(old.length() > 0, "Trying to pop from an empty list.");
  int64_t last = old.length() - 1;
  if (old.isSet(last)) {
    call.setOutput(1, old.get(last));
  } else {
    Shape shape = elementShapeOf(old, call.input(1));
    require(shape.isFull(),
            "Trying to read an uninitialized tensor but element_shape is not fully defined: ", shape);
    call.setOutput(1, Tensor::zeros(old.dtype(), shape));
  }
  Ref<List> list = takeList(call.take(0));
  list->resize(last);
  call.setOutput(0, handleOf(std::move(list)));
}

void getItem(KernelCall& call) {
  const List& list = listOf(call, call.outputType(0));
  int64_t index = onlyIntegerIn(call.input(1), "index");
  if (isArray(call)) {
    requireSlotToRead(scalarIn(call.input(1), "TensorArray index") < list.length(), index, list.length());
    if (!list.isSet(index))
      requireShapeOfZeros(index, shapeOfArray(call, list));
  }
  require(isIndexInto(index, list.length()), "Trying to access element ", index, " in a list with ",
          list.length(), " elements.");
  if (list.isSet(index)) {
    call.setOutput(0, list.get(index));
    return;
  }
  require(
      !list.isCleared(index), "Could not read index ", index,
      " twice because it was cleared after a previous read (perhaps try setting clear_after_read = false?)");
  Shape shape = elementShapeOf(list, call.input(2));
  if (!shape.isFull())
    shape = mergedWithSetSlots(list, shape);
  require(shape.isFull(),
          "Trying to read an uninitialized tensor but element_shape is not fully defined: ", shape,
          " and no list element is set.");
  call.setOutput(0, Tensor::zeros(list.dtype(), shape));
}

void setItem(KernelCall& call) {
  const Tensor& item = call.input(2);
  const List& old = listOf(call, item.dtype());
  bool resizes = call.attributes().getOr("resize_if_index_out_of_bounds", false);
  if (isArray(call)) {
    int64_t index = scalarIn(call.input(1), "TensorArray index");
    requireSlotToWrite(index < old.length() || resizes, index, old.length());
    requireItemFits(index, item.shape(), shapeOfArray(call, old));
    requireUnwritten(index >= old.length() || !old.isSet(index), index);
  }
  require(compatible(old.declaredShape(), item.shape()),
          "Tried to set a tensor with incompatible shape at a list index. Item element shape: ", item.shape(),
          " list shape: ", old.declaredShape());
  int64_t index = onlyIntegerIn(call.input(1), "index");
  bool grows = index >= old.length() && resizes;
  require(grows || isIndexInto(index, old.length()), "Trying to modify element ", index, " in a list with ",
          old.length(), " elements.");
  Ref<List> list = takeList(call.take(0));
  if (grows)
    list->resize(addDims(index, 1));
  list->set(index, item);
  call.setOutput(0, handleOf(std::move(list)));
}

} // namespace

KernelTable listSlotKernels() {
  static constexpr Kernel kTable[] = {
      {"EmptyTensorList", emptyList},
      {"TensorListReserve", reserve},
      {"TensorListLength", onHandle<List, length>},
      {"TensorListElementShape", onHandle<List, elementShape>},
      {"TensorListResize", onHandle<List, resize>},
      {"TensorListPushBack", onHandle<List, pushBack>},
      {"TensorListPushBackBatch", onHandle<List, pushBackBatch>},
      {"TensorListPopBack", onHandle<List, popBack>},
      {"TensorListGetItem", onHandle<List, getItem>},
      {"TensorListSetItem", onHandle<List, setItem>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
