// Ops that TensorFlow lacks, which the compiler's transforms put in place of its own.
#include "Families.h"
#include "ListInputs.h"
#include "common/Copy.h"
#include "common/Dispatch.h"
#include "elementwise/Arithmetic.h"
#include "indexing/Update.h"
#include "layout/Layouts.h"
#include "tensorspool/runtime/KernelTables.h"

#include <numeric>
#include <unordered_map>
#include <unordered_set>

namespace tensorspool::runtime {

KernelTable scatteringKernels();

namespace {

/// The row splits and flat values of a ragged tensor whose rows are the items of a list.
void raggedFromList(KernelCall& call) {
  const List& list = listIn(call.input(0));
  std::vector<int64_t> splits(list.length() + 1);
  Shape value;
  for (int64_t row = 0; row < list.length(); ++row) {
    require(list.isSet(row), "Input Variant element at index ", row, " doesn't hold a RaggedTensorVariant");
    const Shape& shape = list.shapeAt(row);
    require(shape.rank() > 0, "The values of each ragged tensor must have rank 1 or more");
    if (splits[row] == 0)
      value = shape.from(1);
    require(shape[0] == 0 || std::ranges::equal(shape.dims().subspan(1), value),
            "All flat_values must have compatible shapes.  Expected rows of shape ", value, " but saw ",
            shape);
    splits[row + 1] = splits[row] + shape[0];
  }
  call.setOutput(0, Tensor::ofIntegers(call.outputType(0), {std::ssize(splits)}, splits));
  Tensor& values = call.output(1, Shape{splits.back()}.append(value));
  for (int64_t row = 0, size = value.size(); row < list.length(); ++row)
    copyElements(values.dtype(), values.data() + splits[row] * size * sizeOf(values.dtype()),
                 list.dataAt(row), (splits[row + 1] - splits[row]) * size);
}

void appendRows(KernelCall& call) {
  const Tensor& rows = call.input(1);
  const List& old = listOf(call, rows.dtype());
  require(rows.rank() > 0 && !holdsObjects(rows.dtype()) &&
              (old.isDense() ? old.denseShape() == rows.shape().from(1) : old.length() == 0),
          "Rows of shape ", rows.shape(), " do not fit the list");
  require(rows.dim(0) <= INT32_MAX - old.length(), "The items of an array have 2^31 rows or more in all");
  Ref<List> list = takeList(call.take(0));
  list->appendRows(rows);
  call.setOutput(0, handleOf(std::move(list)));
}

void requireSameShape(const Shape& sum, const Shape& term) {
  require(sum == term, "Inputs to operation of type AddN must have the same size and shape: ", sum,
          " != ", term);
}

/// The first input plus the ScatterNd of the others, in place.
void addScattered(KernelCall& call) {
  requireSameShape(call.input(0).shape(), shapeIn(call.input(3)));
  static const Kernel& scatter = kernelIn(scatteringKernels(), "TensorScatterAdd");
  scatter.run(call);
}

/// Where the elements of a tensor end up after some reshapes and transposes.
struct Rearrangement {
  void transpose(const Shape& order) {
    Shape moved, strides = shape;
    for (int64_t axis : order)
      moved.append(shape[axis]);
    int unmoved = order.rank();
    while (unmoved > 0 && order[unmoved - 1] == unmoved - 1)
      --unmoved;
    for (int axis = 0; axis < order.rank(); ++axis)
      strides[order[axis]] = moved.from(axis + 1).size();
    run = std::gcd(run, shape.from(unmoved).size());
    moves.emplace_back(std::exchange(shape, moved), strides);
  }

  int64_t placeOf(int64_t element) const {
    for (const auto& [dims, strides] : moves) {
      int64_t rest = std::exchange(element, 0);
      for (int axis = dims.rank() - 1; axis >= 0; rest /= dims[axis--])
        element += rest % dims[axis] * strides[axis];
    }
    return element;
  }

  Shape shape;
  /// So many elements, from each multiple of this, stay side by side.
  int64_t run;
  /// The shape before each transpose, and the stride that each of its axes gets.
  std::vector<std::pair<Shape, Shape>> moves;
};

/// Adds up the rows of equal id, so that a sum of 16-bit floats is rounded only once for each.
void mergeRepeats(std::vector<int64_t>& ids, Tensor& rows, int64_t size) {
  std::unordered_map<int64_t, int64_t> places;
  Tensor wide = convert(rows, DType::Float32),
         merged = Tensor::zeros(DType::Float32, {std::ssize(ids), size});
  RowUpdate add(Update::Add, DType::Float32, size);
  for (int64_t at = 0; at < std::ssize(ids); ++at) {
    auto [first, isNew] = places.try_emplace(ids[at], at);
    add(merged.data(), first->second, wide.data(), at);
    ids[at] = isNew ? ids[at] : -1;
  }
  rows = convert(std::move(merged), rows.dtype());
}

/// The first input plus the UnsortedSegmentSum of the next three, rearranged as the rest say, in place.
void addSegments(KernelCall& call) {
  const Tensor& given = call.input(1);
  Tensor rows(given.dtype(), given.shape(), {}, given.data()); // Borrowed, where a copy might allocate.
  const Shape& positions = call.input(2).shape();
  int64_t count = scalarIn(call.input(3), "num_segments");
  requireType(rows, call.input(0).dtype(), "data");
  require(positions.rank() <= rows.rank() && rows.shape().slice(0, positions.rank()) == positions,
          "data.shape = ", rows.shape(), " does not start with segment_ids.shape = ", positions);
  Shape row = rows.shape().from(positions.rank());
  require(count >= 0, "Input num_segments == ", count, " must not be negative.");
  int64_t size = row.size();
  Rearrangement term{Shape{count}.append(row), size};
  for (int index = 4; index < call.inputCount(); ++index)
    if (call.attribute<std::string>("steps").at(index - 4) == 't')
      term.transpose(orderIn(call.input(index), term.shape.rank()));
    else
      term.shape = reshaped(term.shape, call.input(index));
  requireSameShape(call.input(0).shape(), term.shape);
  std::vector<int64_t> ids = call.input(2).integers();
  if (contains(kHalves, rows.dtype()) && ids.size() > 1)
    mergeRepeats(ids, rows, size);
  int64_t run = term.run;
  RowUpdate add(Update::Add, rows.dtype(), run);
  Tensor& sum = call.setOutput(0, call.take(0));
  sum.makeWritable();
  for (int64_t at = 0; rows.size() > 0 && at < std::ssize(ids); ++at) {
    if (ids[at] >= count)
      fail(Code::InvalidArgument, "segment_ids", positionIn(positions, at), " = ", ids[at],
           " is out of range [0, ", count, ")");
    for (int64_t first = 0; ids[at] >= 0 && first < size; first += run)
      add(sum.data(), term.placeOf(ids[at] * size + first) / run, rows.data(), (at * size + first) / run);
  }
}

/// The first input plus zeros. The second is their shape, or as a scalar their number of rows.
void addZeros(KernelCall& call) {
  const Shape& sum = call.input(0).shape();
  Shape term = call.input(1).rank() > 0 ? shapeIn(call.input(1))
                                        : Shape{call.input(1).integer()}.append(sum.from(sum.rank() > 0));
  requireSameShape(sum, term);
  call.setOutput(0, call.take(0));
}

/// The first input plus the Pad of the others, in place.
void addPadded(KernelCall& call) {
  const Tensor &block = call.input(1), &paddings = call.input(2);
  requireType(block, call.input(0).dtype(), "input");
  require(paddings.shape() == Shape{block.rank(), 2}, "paddings must be a matrix with 2 columns and ",
          block.rank(), " rows: ", paddings.shape());
  Shape padded, starts;
  for (int axis = 0; axis < block.rank(); ++axis) {
    int64_t before = paddings.integer(2 * axis), after = paddings.integer(2 * axis + 1);
    require(before >= 0 && after >= 0, "Paddings must be non-negative: ", before, " ", after);
    padded.append(addDims(addDims(before, block.dim(axis)), after));
    starts.append(before);
  }
  requireSameShape(call.input(0).shape(), padded);
  Tensor& sum = call.setOutput(0, call.take(0));
  sum.makeWritable();
  Shape strides = stridesOf(padded);
  int64_t run = block.rank() > 0 ? block.dim(block.rank() - 1) : 1;
  for (int64_t first = 0, size = block.size(); first < size; first += run) {
    int64_t offset = 0, rest = first;
    for (int axis = block.rank() - 1; axis >= 0; rest /= block.dim(axis--))
      offset += (starts[axis] + rest % block.dim(axis)) * strides[axis];
    addInto(sum.dtype(), addressOf(sum, offset), addressOf(block, first), run);
  }
}

/// The first input plus the TensorListScatterIntoExistingList of the others, whose list has no slot set.
void addToSlots(KernelCall& call) {
  const Tensor& rows = call.input(2);
  const List &old = listOf(call, rows.dtype()), &term = listIn(call.input(1));
  requireRankAtLeast(rows, 1, "tensor");
  requireRank(call.input(3), 1, "indices");
  Integers indices(call.input(3));
  require(indices.size() == rows.dim(0),
          "Expected len(indices) == tensor.shape[0], but saw: ", indices.size(), " vs. ", rows.dim(0));
  Shape shape = rows.shape().from(1), declared = mergeOrFail(old.declaredShape(), term.declaredShape());
  require(rows.dim(0) == 0 || compatible(term.declaredShape(), shape), "Specified a list with shape ",
          term.declaredShape(), " from a tensor with shape ", shape);
  int64_t length = term.length();
  for (int64_t row = 0; row < indices.size(); ++row) {
    require(indices[row] >= 0, "Indices in TensorListScatter must all be non-negative.");
    length = std::max(length, addDims(indices[row], 1));
  }
  require(old.length() == length, "Trying to add two lists of tensors with different lengths. One is ",
          old.length(), " and the other is ", length);
  Ref<List> sum = takeList(call.take(0));
  sum->redeclare(declared);
  std::unordered_set<int64_t> seen; // Of equal indices the last counts.
  for (int64_t row = indices.size() - 1, size = shape.size(); row >= 0; --row) {
    int64_t index = indices[row];
    if (!seen.insert(index).second)
      continue;
    Tensor item = Tensor(rows.dtype(), shape, {}, addressOf(rows, row * size)).clone();
    if (sum->isSet(index)) {
      requireSameShape(sum->shapeAt(index), shape);
      addInto(item, sum->borrow(index));
    }
    sum->set(index, item);
  }
  call.setOutput(0, handleOf(std::move(sum)));
}

} // namespace

KernelTable rewrittenKernels() {
  static constexpr Kernel kTable[] = {
      {"_RaggedFromList", raggedFromList},
      {"_TensorListAppendRows", appendRows},
      {"_AddScattered", addScattered},
      {"_AddSegments", addSegments},
      {"_AddZeros", addZeros},
      {"_AddPadded", addPadded},
      {"_AddToSlots", addToSlots},
  };
  return kTable;
}

} // namespace tensorspool::runtime
