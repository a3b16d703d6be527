// Ops that turn many slots of a list into one tensor, and back.
#include "Families.h"
#include "ListInputs.h"
#include "TensorArray.h"
#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

/// Writes a slot of `size` elements into `result`, with zeros for an unset one.
void copySlot(const List& list, int64_t index, int64_t size, Tensor& result, int64_t offset) {
  if (list.isSet(index))
    copyElements(list.dtype(), addressOf(result, offset), list.dataAt(index), size);
  else
    zeroElements(list.dtype(), addressOf(result, offset), size);
}

void stack(KernelCall& call) {
  const List& list = listOf(call, call.outputType(0));
  int64_t expected = call.attribute<int64_t>("num_elements");
  require(expected == -1 || expected == list.length(), "Operation expected a list with ", expected,
          " elements but got a list with ", list.length(), " elements.");
  Shape shape = elementShapeOf(list, call.input(1));
  require(shape.isFull() || list.length() > 0,
          "Tried to stack elements of an empty list with non-fully-defined element_shape: ", shape);
  shape = mergedWithSetSlots(list, shape);
  require(shape.isFull(),
          "Tried to stack list which only contains uninitialized tensors and has a non-fully-defined "
          "element_shape: ",
          shape);
  if (list.denseShape() == shape) {
    call.setOutput(0, list.denseRows());
    return;
  }
  Tensor& rows = call.output(0, Shape{list.length()}.append(shape));
  int64_t size = shape.size();
  for (int64_t index = 0; size > 0 && index < list.length(); ++index)
    copySlot(list, index, size, rows, index * size);
}

/// Whether the indices are 0, 1, ..., length - 1, so that the rows can become the list as they are.
bool namesEverySlotInOrder(const Integers& indices, int64_t length) {
  for (int64_t row = 0; row < indices.size(); ++row)
    if (indices[row] != row)
      return false;
  return indices.size() == length;
}

void gather(KernelCall& call) {
  const List& list = listOf(call, call.outputType(0));
  Integers indices(call.input(1));
  Shape shape = elementShapeOf(list, call.input(2));
  if (isArray(call)) {
    requireRank(call.input(1), 1, "indices");
    if (indices.size() == 0) {
      call.setOutput(0, noRows(list.dtype(), partialShapeIn(call.input(2))));
      return;
    }
    shape = mergeOrFail(shape, shapeOfArray(call, list));
    for (int64_t row = 0; row < indices.size(); ++row) {
      requireSlotToRead(indices[row] < list.length(), indices[row], list.length());
      if (!list.isSet(indices[row]))
        requireShapeOfZeros(indices[row], shape);
    }
  }
  require(shape.isFull() || indices.size() > 0,
          "Tried to gather 0-elements from a list with non-fully-defined shape: ", shape);
  bool readsSlots = !list.declaredShape().isFull() || shape.size() > 0;
  for (int64_t row = 0; readsSlots && row < indices.size(); ++row) {
    int64_t index = indices[row];
    require(isIndexInto(index, list.length()), "Trying to gather element ", index, " in a list with ",
            list.length(), " elements.");
    if (list.isSet(index) && list.shapeAt(index) != shape)
      shape = mergeOrFail(shape, list.shapeAt(index));
  }
  require(shape.isFull(),
          "Tried to gather uninitialized tensors from a list with non-fully-defined element_shape: ", shape);
  if (list.denseShape() == shape && namesEverySlotInOrder(indices, list.length())) {
    call.setOutput(0, list.denseRows());
    return;
  }
  Tensor& rows = call.output(0, Shape{indices.size()}.append(shape));
  int64_t size = shape.size();
  for (int64_t row = 0; size > 0 && row < indices.size(); ++row)
    copySlot(list, indices[row], size, rows, row * size);
}

void requireRowsFit(const Tensor& rows, const Shape& declared) {
  require(rows.rank() > 0, "Tensor must be at least a vector, but saw shape: ", rows.shape());
  Shape shape = rows.shape().from(1);
  require(compatible(declared, shape), "Specified a list with shape ", declared, " from a tensor with shape ",
          shape);
}

void fromTensor(KernelCall& call) {
  Shape declared = partialShapeIn(call.input(1));
  requireRowsFit(call.input(0), declared);
  call.setOutput(0, handleOf(List::ofRows(call.take(0), declared)));
}

/// Checks a scatter's indices, and returns the length that they need.
int64_t lengthFor(const Integers& indices, const Tensor& rows) {
  require(indices.size() == rows.dim(0),
          "Expected len(indices) == tensor.shape[0], but saw: ", indices.size(), " vs. ", rows.dim(0));
  int64_t length = 0;
  for (int64_t row = 0; row < indices.size(); ++row) {
    require(indices[row] >= 0, "Indices in TensorListScatter must all be non-negative.");
    length = std::max(length, addDims(indices[row], 1));
  }
  return length;
}

void scatterRows(List& list, const Integers& indices, const Tensor& rows) {
  Shape shape = rows.shape().from(1);
  int64_t size = shape.size();
  for (int64_t row = 0; row < indices.size(); ++row)
    list.set(indices[row], Tensor(rows.dtype(), shape, {}, addressOf(rows, row * size)));
}

void scatter(KernelCall& call) {
  const Tensor& rows = call.input(0);
  Integers indices(call.input(1));
  Shape declared = partialShapeIn(call.input(2));
  int64_t wanted = call.inputCount() > 3 ? scalarIn(call.input(3), "num_elements") : -1;
  require(wanted >= 0 || !isArray(call), "Size should be >= 0.");
  require(wanted >= -1, "TensorListScatter expects num_elements >= -1, found: ", wanted);
  // An array looks at the shape of each row that it gets.
  requireRowsFit(rows, isArray(call) && indices.size() == 0 ? Shape::unranked() : declared);
  int64_t length = lengthFor(indices, rows);
  require(wanted == -1 || length <= wanted, "TensorListScatter: Trying to scatter at index ", length - 1,
          " in list with size ", wanted);
  length = std::max(length, wanted);
  if (namesEverySlotInOrder(indices, length) && compatible(declared, rows.shape().from(1))) {
    call.setOutput(0, handleOf(List::ofRows(call.take(0), declared)));
    return;
  }
  Ref<List> list = make<List>(rows.dtype(), declared, length);
  scatterRows(*list, indices, rows);
  call.setOutput(0, handleOf(std::move(list)));
}

void scatterIntoExisting(KernelCall& call) {
  const Tensor& rows = call.input(1);
  const List& old = listOf(call, rows.dtype());
  // TensorFlow stores rows that break the declared shape, and later reads past their ends.
  requireRowsFit(rows, rows.rank() > 0 && rows.dim(0) == 0 ? Shape::unranked() : old.declaredShape());
  requireRank(call.input(2), 1, "indices");
  Integers indices(call.input(2));
  int64_t length = std::max(lengthFor(indices, rows), old.length());
  if (length > 0 && old.maxLength() < 0 && namesEverySlotInOrder(indices, length)) {
    call.setOutput(0, handleOf(List::ofRows(call.take(1), old.declaredShape())));
    return;
  }
  Ref<List> list = takeList(call.take(0));
  list->resize(length);
  scatterRows(*list, indices, rows);
  call.setOutput(0, handleOf(std::move(list)));
}

/// The shape of the items that are concatenated: a row count, -1 where that is unknown or differs, and the
/// shape of a row.
struct ItemShape {
  explicit ItemShape(const Shape& shape) {
    require(shape.rank() != 0, "Concat requires elements to be at least vectors, found scalars instead.");
    if (shape.hasRank()) {
      rows = shape[0];
      row = shape.from(1);
    }
  }
  int64_t rows = -1;
  Shape row = Shape::unranked();
};

void learnFromSetSlots(const List& list, ItemShape& shape) {
  // A split does not check row counts, and a list of a full declared shape does not check them later.
  bool checksRows = !list.declaredShape().isFull();
  int64_t shared = -1;
  bool differ = false;
  for (int64_t index = list.nextSet(0); index < list.length(); index = list.nextSet(index + 1)) {
    const Shape& item = list.shapeAt(index);
    require(item.rank() > 0, "Concat saw a scalar shape at index ", index, " but requires at least vectors.");
    shape.row = mergeOrFail(shape.row, item.from(1));
    require(!checksRows || shape.rows == -1 || shape.rows == item[0],
            "First entry of element_shape input does not match the first dim of list element at index: ",
            index, " Expected: ", shape.rows, " Actual: ", item[0]);
    differ |= shared != -1 && shared != item[0];
    shared = item[0];
    if (list.isDense())
      break;
  }
  if (checksRows && shape.rows == -1 && !differ)
    shape.rows = shared;
}

void concatenate(KernelCall& call, const List& list, ItemShape shape, const Tensor* leadingDims) {
  require(list.length() > 0 || shape.row.isFull(),
          "All except the first dimension must be fully defined when concating an empty tensor list. "
          "element_shape: ",
          shape.row);
  require(!list.declaredShape().isFull() || shape.row.isFull(),
          "The shape of the rows to concatenate is not fully defined: ", shape.row);
  learnFromSetSlots(list, shape);
  require(shape.row.isFull(),
          "Trying to concat list with only uninitialized tensors but element_shape_except_first_dim is not "
          "fully defined: ",
          shape.row);

  auto* lengths = call.setOutput(1, Tensor(DType::Int64, {list.length()})).data<int64_t>();
  int64_t total = 0, given = leadingDims ? leadingDims->size() : 0;
  for (int64_t index = 0; index < list.length(); ++index) {
    lengths[index] = list.isSet(index) ? list.shapeAt(index)[0]
                     : index < given   ? leadingDims->integer(index)
                                       : shape.rows;
    require(lengths[index] >= 0, "List contains uninitialized tensor at index ", index,
            " but leading_dims does not give its number of rows.");
    total = addDims(total, lengths[index]);
  }
  Shape joined = Shape{total}.append(shape.row);
  if (list.isDense() && list.setCount() == list.length()) {
    call.setOutput(0, list.denseRows().view(joined));
    return;
  }
  Tensor& result = call.output(0, joined);
  int64_t rowSize = shape.row.size();
  for (int64_t index = 0, row = 0; index < list.length(); row += lengths[index++])
    copySlot(list, index, lengths[index] * rowSize, result, row * rowSize);
}

void concat(KernelCall& call) {
  ItemShape shape(call.attribute<Shape>("element_shape"));
  shape.rows = -1;
  concatenate(call, listOf(call, call.outputType(0)), shape, nullptr);
}

void concatV2(KernelCall& call) {
  const List& list = listOf(call, call.outputType(0));
  concatenate(call, list, ItemShape(elementShapeOf(list, call.input(1))), &call.input(2));
}

void split(KernelCall& call) {
  const Tensor& whole = call.input(0);
  Shape declared = partialShapeIn(call.input(1));
  require(declared.rank() != 0,
          "TensorListSplit requires element_shape to be at least of rank 1, but saw: ", declared);
  require(whole.rank() > 0, "Tensor must be at least a vector, but saw shape: ", whole.shape());
  require(!declared.hasRank() || compatible(declared.from(1), whole.shape().from(1)), "tensor shape ",
          whole.shape(), " is not compatible with element_shape ", declared);
  requireRank(call.input(2), 1, "lengths");
  Integers lengths(call.input(2));
  std::vector<Tensor> items;
  Shape shape = whole.shape();
  int64_t start = 0;
  for (int64_t index = 0; index < lengths.size(); ++index) {
    shape[0] = lengths[index];
    require(shape[0] >= 0, "Invalid value in lengths: ", shape[0]);
    require(shape[0] <= whole.dim(0) - start, "Attempting to slice [", start, ", ", start + shape[0],
            "] from tensor with length ", whole.dim(0));
    items.push_back(whole.view(shape, start * sizeFromAxis(shape, 1)));
    start += shape[0];
  }
  require(start == whole.dim(0), "Unused values in tensor. Length of tensor: ", whole.dim(0),
          " Values used: ", start);
  call.setOutput(0, handleOf(List::ofItems(whole.dtype(), std::move(items), declared)));
}

void concatLists(KernelCall& call) {
  const Tensor &fronts = call.input(0), &backs = call.input(1);
  require(fronts.shape() == backs.shape(), "Incompatible input TensorList tensor shapes: ", fronts.shape(),
          " vs. ", backs.shape());
  requireType(fronts, DType::Variant, "input_a");
  requireType(backs, DType::Variant, "input_b");
  DType dtype = call.attribute<DType>("element_dtype");
  Tensor& result = call.output(0, fronts.shape());
  for (int64_t index = 0; index < fronts.size(); ++index) {
    const List *front = fronts.object<List>(index), *back = backs.object<List>(index);
    require(front && back, "The inputs are not both a TensorList at index ", index);
    require(front->dtype() == dtype && back->dtype() == dtype, "Invalid data types at index ", index,
            "; op elements ", dtype, " but list elements ", front->dtype(), " and ", back->dtype());
    require(front->declaredShape() == back->declaredShape(),
            "input_a and input_b TensorList element shapes are not identical at index ", index, ".  Saw ",
            front->declaredShape(), " vs. ", back->declaredShape());
    Ref<List> joined = make<List>(*front);
    joined->resize(addDims(front->length(), back->length()));
    for (int64_t slot = back->nextSet(0); slot < back->length(); slot = back->nextSet(slot + 1))
      joined->set(front->length() + slot, back->borrow(slot));
    result.setObject(index, std::move(joined));
  }
}

} // namespace

KernelTable listRowKernels() {
  static constexpr Kernel kTable[] = {
      {"TensorListStack", onHandle<List, stack>},
      {"TensorListGather", onHandle<List, gather>},
      {"TensorListFromTensor", fromTensor},
      {"TensorListScatter", scatter},
      {"TensorListScatterV2", scatter},
      {"TensorListScatterIntoExistingList", onHandle<List, scatterIntoExisting>},
      {"TensorListConcat", onHandle<List, concat>},
      {"TensorListConcatV2", onHandle<List, concatV2>},
      {"TensorListSplit", split},
      {"TensorListConcatLists", onHandle<List, concatLists>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
