// Ops on the mutable arrays of TensorFlow 1. A flow carries order and no data.
#include "Families.h"
#include "TensorArray.h"
#include "common/Copy.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

TensorArray& arrayOf(const KernelCall& call) {
  auto* array = objectAs<TensorArray>(firstObjectIn(call.input(0)));
  require(array != nullptr, "The resource is not a TensorArray");
  return *array;
}

TensorArray& arrayOf(const KernelCall& call, DType dtype) {
  TensorArray& array = arrayOf(call);
  require(array.dtype() == dtype, "TensorArray dtype is ", array.dtype(), " but Op requested dtype ", dtype,
          ".");
  return array;
}

void setFlow(KernelCall& call, int index) { call.setOutput(index, Tensor::zeros(DType::Float32, {})); }

/// Tracing says that the handle has two elements.
void setHandleAndFlow(KernelCall& call, Ref<TensorArray> array) {
  call.setOutput(0, filled({2}, Tensor::ofObject(DType::Resource, std::move(array))));
  setFlow(call, 1);
}

void create(KernelCall& call) {
  int64_t size = scalarIn(call.input(0), "TensorArray size");
  require(size >= 0, "Size should be >= 0.");
  TensorArray::Options options{.dtype = call.attribute<DType>("dtype"),
                               .elementShape = call.attribute<Shape>("element_shape"),
                               .grows = call.attribute<bool>("dynamic_size"),
                               .clearsAfterRead = call.attribute<bool>("clear_after_read"),
                               .hasIdenticalShapes =
                                   call.attributes().getOr("identical_element_shapes", false)};
  setHandleAndFlow(call, make<TensorArray>(options, size));
}

void gradient(KernelCall& call) {
  Shape prefix = call.inputCount() > 2 ? shapeIn(call.input(2), "shape_to_prepend") : Shape();
  setHandleAndFlow(call, arrayOf(call).gradient(call.attribute<std::string>("source"), prefix));
}

void write(KernelCall& call) {
  int64_t index = scalarIn(call.input(1), "TensorArray index");
  arrayOf(call).write(index, call.take(2));
  setFlow(call, 0);
}

void read(KernelCall& call) {
  call.setOutput(0, arrayOf(call, call.outputType(0)).read(scalarIn(call.input(1), "TensorArray index")));
}

void size(KernelCall& call) { call.setOutput(0, integerScalar(DType::Int32, arrayOf(call).size())); }

void close(KernelCall& call) { arrayOf(call).close(); }

void gather(KernelCall& call) {
  TensorArray& array = arrayOf(call, call.outputType(0));
  const auto& expected = call.attribute<Shape>("element_shape");
  array.refineElementShape(expected);
  requireRank(call.input(1), 1, "indices");
  Integers indices(call.input(1));
  if (indices.size() == 0) {
    call.setOutput(0, noRows(array.dtype(), expected));
    return;
  }
  Tensor rows;
  Shape shape;
  for (int64_t row = 0; row < indices.size(); ++row) {
    Tensor item = array.read(indices[row]);
    if (row == 0) {
      shape = item.shape();
      require(compatible(expected, shape), "TensorArray was passed element_shape ", expected,
              " which does not match the Tensor at index 0: ", shape);
      rows = Tensor(item.dtype(), Shape{indices.size()}.append(shape));
    }
    require(item.shape() == shape, "TensorArray has inconsistent shapes.  Index 0 has shape: ", shape,
            " but index ", row, " has shape: ", item.shape());
    copyElements(item.dtype(), addressOf(rows, row * item.size()), item.data(), item.size());
  }
  call.setOutput(0, std::move(rows));
}

void scatter(KernelCall& call) {
  const Tensor& rows = call.input(2);
  TensorArray& array = arrayOf(call, rows.dtype());
  int64_t size = array.size();
  requireRankAtLeast(rows, 1, "The value to scatter");
  requireRank(call.input(1), 1, "indices");
  Integers indices(call.input(1));
  require(indices.size() == rows.dim(0),
          "Expected len(indices) == values.shape[0], but saw: ", indices.size(), " vs. ", rows.dim(0));
  Shape shape = rows.shape().from(1);
  for (int64_t row = 0; row < indices.size(); ++row) {
    require(array.grows() || indices[row] < size, "Max scatter index must be < array size (", indices[row],
            " vs. ", size, ")");
    array.write(indices[row], rows.view(shape, row * shape.size()));
  }
  setFlow(call, 0);
}

void concat(KernelCall& call) {
  TensorArray& array = arrayOf(call, call.outputType(0));
  const auto& expected = call.attribute<Shape>("element_shape_except0");
  int64_t count = array.concatenatedSize(), total = 0;
  auto* lengths = call.setOutput(1, Tensor(DType::Int64, {count})).data<int64_t>();
  if (count == 0) {
    call.setOutput(0, noRows(array.dtype(), expected));
    return;
  }
  std::vector<Tensor> items;
  Shape row = expected;
  for (int64_t index = 0; index < count; ++index) {
    const Tensor& item = items.emplace_back(array.read(index));
    require(item.rank() > 0, "Concat saw a scalar shape at index ", index, " but requires at least vectors.");
    require(compatible(row, item.shape().from(1)),
            "TensorArray has inconsistent shapes.  Expected rows of shape ", row, " but index ", index,
            " has shape: ", item.shape());
    row = item.shape().from(1);
    lengths[index] = item.dim(0);
    total = addDims(total, item.dim(0));
  }
  Tensor& result = call.output(0, Shape{total}.append(row));
  int64_t offset = 0;
  for (const Tensor& item : items) {
    copyElements(item.dtype(), addressOf(result, offset), item.data(), item.size());
    offset += item.size();
  }
}

void split(KernelCall& call) {
  const Tensor& whole = call.input(1);
  TensorArray& array = arrayOf(call, whole.dtype());
  requireRank(call.input(2), 1, "lengths");
  requireRankAtLeast(whole, 1, "The value to split");
  Integers lengths(call.input(2));
  int64_t total = 0;
  for (int64_t index = 0; index < lengths.size(); ++index) {
    require(lengths[index] >= 0, "Invalid value in lengths: ", lengths[index]);
    total = addDims(total, lengths[index]);
  }
  require(total == whole.dim(0),
          "Expected sum of lengths to be equal to values.shape[0], but sum of lengths is ", total,
          " and value's shape is: ", whole.shape());
  require(array.size() == lengths.size() || (array.grows() && array.size() < lengths.size()),
          "TensorArray's size is not equal to the size of lengths (", array.size(), " vs. ", lengths.size(),
          "), and the TensorArray is not marked as dynamically resizeable");
  array.markSplit(lengths.size());
  Shape shape = whole.shape();
  for (int64_t index = 0, start = 0; index < lengths.size(); start += lengths[index++]) {
    shape[0] = lengths[index];
    array.write(index, whole.view(shape, start * sizeFromAxis(shape, 1)));
  }
  setFlow(call, 0);
}

} // namespace

KernelTable arrayKernels() {
  static constexpr Kernel kTable[] = {
      {"TensorArrayV3", create},
      {"TensorArrayGradV3", onHandle<TensorArray, gradient>},
      {"TensorArrayGradWithShape", onHandle<TensorArray, gradient>},
      {"TensorArrayWriteV3", onHandle<TensorArray, write>},
      {"TensorArrayReadV3", onHandle<TensorArray, read>},
      {"TensorArraySizeV3", onHandle<TensorArray, size>},
      {"TensorArrayCloseV3", onHandle<TensorArray, close>},
      {"TensorArrayGatherV3", onHandle<TensorArray, gather>},
      {"TensorArrayScatterV3", onHandle<TensorArray, scatter>},
      {"TensorArrayConcatV3", onHandle<TensorArray, concat>},
      {"TensorArraySplitV3", onHandle<TensorArray, split>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
