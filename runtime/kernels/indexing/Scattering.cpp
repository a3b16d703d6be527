// Ops that write the parts of a tensor that indices name. One that writes in place checks all its indices
// first.
#include "Families.h"
#include "NdIndices.h"
#include "Update.h"
#include "elementwise/Arithmetic.h"
#include "variables/VariableInputs.h"

namespace tensorspool::runtime {
namespace {

/// A scatter of rows at tuples of indices.
class NdScatter {
public:
  NdScatter(const KernelCall& call, Update update, const Tensor& indices, const Tensor& updates,
            const Shape& target)
      : positions_(positionsOf(indices)), indices_(indices, positions_, target), updates_(updates),
        apply_(update, updates.dtype(), indices_.rowShape().size()), skipsBad_(ignoresBadIndices(call)) {
    require(target.rank() > 0, "Output must be at least 1-D, got shape: ", target);
    bool hasIndices = indices.size() > 0, hasUpdates = updates.size() > 0;
    require(hasIndices == hasUpdates && (!hasIndices || target.size() > 0),
            "Indices and updates specified for empty output. indices shape: ", indices.shape());
    require(
        updates.shape() == Shape(positions_).append(indices_.rowShape()),
        "Must have updates.shape = indices.shape[:batch_dim] + params_shape[slice_dim:], got updates.shape: ",
        updates.shape(), ", indices.shape: ", indices.shape(), ", params_shape: ", target);
  }

  void checkIndices() const {
    forEachRun([](int64_t, auto) {});
  }

  void writeTo(Tensor& target) const {
    forEachRun([&](int64_t first, std::span<const int64_t> rows) {
      apply_.scatter(target.data(), rows, updates_.data(), first);
    });
  }

private:
  void forEachRun(const auto& good) const {
    indices_.forEachRun(0, indices_.size(), good, [&](int64_t at) {
      if (!skipsBad_)
        indices_.failAt(at);
    });
  }

  static Shape positionsOf(const Tensor& indices) {
    require(indices.rank() > 0, "Indices shape must have rank at least one. Found:", indices.shape());
    return indices.shape().slice(0, std::max(indices.rank() - 1, 1));
  }

  Shape positions_;
  NdIndices indices_;
  const Tensor& updates_;
  RowUpdate apply_;
  bool skipsBad_;
};

/// A vector of indices names rows only in the scatters into variables.
void requireTuples(const Tensor& indices) {
  require(indices.rank() > 1, "Indices must have rank 2 or more, but have shape ", indices.shape());
}

void scatterNd(KernelCall& call) {
  Shape shape = shapeIn(call.input(2));
  const Tensor& updates = call.input(1);
  requireTuples(call.input(0));
  NdScatter scatter(call, Update::Add, call.input(0), updates, shape);
  scatter.writeTo(call.setOutput(0, Tensor::zeros(updates.dtype(), shape)));
}

bool acceptsScatterNd(const Attributes& attributes) {
  return !holdsObjects(attributes.getOr("T", DType::Float32));
}

template <Update How>
void scatterNdIntoTensor(KernelCall& call) {
  requireTuples(call.input(1));
  requireType(call.input(2), call.input(0).dtype(), "updates");
  NdScatter scatter(call, How, call.input(1), call.input(2), call.input(0).shape());
  scatter.checkIndices();
  Tensor& result = call.setOutput(0, call.take(0));
  result.makeWritable();
  scatter.writeTo(result);
}

constexpr Change changeOf(Update update) {
  return update == Update::Assign                              ? Change::ReplacePart
         : update == Update::Add || update == Update::Subtract ? Change::AddToPart
                                                               : Change::Other;
}

template <Update How>
void scatterNdIntoVariable(KernelCall& call) {
  const Tensor& updates = call.input(2);
  Shape target = shapeOfVariable(call.input(0));
  NdScatter scatter(call, How, call.input(1), updates, target);
  scatter.checkIndices();
  if (!isUpdatedOnHost(call, changeOf(How)))
    scatter.writeTo(valueToUpdate(call.input(0), updates.dtype(), target));
}

template <Update How>
void scatterIntoVariable(KernelCall& call) {
  const Tensor& updates = call.input(2);
  const Shape target = shapeOfVariable(call.input(0)), &positions = call.input(1).shape();
  require(target.rank() > 0, "params must be at least 1-D, got shape ", target);
  Shape row = target.from(1);
  require(
      updates.rank() == 0 || updates.shape() == Shape(positions).append(row),
      "Must have updates.shape = indices.shape + params.shape[1:] or updates.shape = [], got updates.shape ",
      updates.shape(), ", indices.shape ", positions, ", params.shape ", target);
  Integers indices(call.input(1));
  for (int64_t at = 0; at < indices.size(); ++at)
    if (!isIndexInto(indices[at], target[0]))
      failIndex("indices", positions, at, indices[at], target[0]);
  if (How == Update::Divide && indices.size() > 0) {
    Tensor isNonZero = convert(updates, DType::Bool);
    require(!std::memchr(isNonZero.data(), false, isNonZero.size()), "updates must not contain 0");
  }
  RowUpdate apply(How, updates.dtype(), row.size());
  if (isUpdatedOnHost(call, changeOf(How)))
    return;
  Tensor repeated = updates.rank() == 0 ? filled(row, updates) : Tensor();
  Tensor& value = valueToUpdate(call.input(0), updates.dtype(), target);
  for (int64_t at = 0; at < indices.size(); ++at)
    if (repeated.hasValue())
      apply(value.data(), indices[at], repeated.data(), 0);
    else
      apply(value.data(), indices[at], updates.data(), at);
}

/// The Inplace ops, whose indices wrap around.
template <Update How>
void updateRows(KernelCall& call) {
  const Tensor& rows = call.input(2);
  const Shape& target = call.input(0).shape();
  requireRank(call.input(1), 1, "i");
  requireRankAtLeast(call.input(0), 1, "x");
  requireType(rows, call.input(0).dtype(), "v");
  Integers indices(call.input(1));
  Shape row = target.from(1);
  require(rows.shape() == Shape{indices.size()}.append(row), "x, i and v do not match: ", target, ", ",
          call.input(1).shape(), " and ", rows.shape());
  RowUpdate apply(How, rows.dtype(), row.size());
  Tensor& result = call.setOutput(0, call.take(0));
  result.makeWritable();
  for (int64_t at = 0, count = result.dim(0); count > 0 && at < indices.size(); ++at)
    apply(result.data(), (indices[at] % count + count) % count, rows.data(), at);
}

void dynamicStitch(KernelCall& call) {
  int count = call.inputCount() / 2;
  Shape row;
  int64_t length = 0;
  for (int part = 0; part < count; ++part) {
    const Tensor& data = call.input(count + part);
    const Shape& positions = call.input(part).shape();
    requireType(data, call.outputType(0), "data");
    require(positions.rank() <= data.rank() && data.shape().slice(0, positions.rank()) == positions, "data[",
            part, "].shape = ", data.shape(), " does not start with indices[", part, "].shape = ", positions);
    if (part == 0)
      row = data.shape().from(positions.rank());
    require(data.shape().from(positions.rank()) == row, "Need data[", part, "].shape = indices[", part,
            "].shape + ", row, ", got data[", part, "].shape = ", data.shape());
    Integers indices(call.input(part));
    for (int64_t at = 0; at < indices.size(); ++at) {
      require(indices[at] >= 0, "indices[", at, "] is out of range");
      length = std::max(length, indices[at] + 1);
    }
  }
  Tensor& result = call.setOutput(0, Tensor::zeros(call.outputType(0), Shape{length}.append(row)));
  RowCopy copy(result.dtype(), row.size());
  for (int part = 0; part < count; ++part) {
    Integers indices(call.input(part));
    for (int64_t at = 0; at < indices.size(); ++at)
      copy(result.data(), indices[at], call.input(count + part).data(), at);
  }
}

void sparseToDense(KernelCall& call) {
  const Tensor &indexTensor = call.input(0), &values = call.input(2), &background = call.input(3);
  require(indexTensor.rank() <= 2, "sparse_indices should be a scalar, vector, or matrix, got shape ",
          indexTensor.shape());
  Shape shape = shapeIn(call.input(1), "output_shape");
  NdIndices indices(indexTensor, indexTensor.shape().slice(0, std::min(indexTensor.rank(), 1)), shape);
  require(indices.depth() == shape.rank(), "output_shape has incorrect number of elements: ", shape.rank(),
          " should be: ", indices.depth());
  require(values.rank() == 0 || values.shape() == Shape{indices.size()}, "sparse_values has incorrect shape ",
          values.shape(), ", should be [] or [", indices.size(), "]");
  requireRank(background, 0, "default_value");
  requireType(values, background.dtype(), "sparse_values");
  bool checksOrder = call.attribute<bool>("validate_indices");
  Tensor& result = call.setOutput(0, filled(shape, background));
  RowCopy copy(values.dtype(), 1);
  for (int64_t at = 0, previous = -1; at < indices.size(); ++at) {
    int64_t element = indices.row(at);
    if (element < 0)
      indices.failAt(at);
    require(!checksOrder || element > previous, "indices[", at, "] is ",
            element == previous ? "repeated" : "out of order. Use `tf.sparse.reorder` to sort the indices.");
    copy(result.data(), element, values.data(), values.rank() == 0 ? 0 : at);
    previous = element;
  }
}

} // namespace

KernelTable scatteringKernels() {
  using enum Update;
  static constexpr Kernel kTable[] = {
      {"ScatterNd", scatterNd, acceptsScatterNd},
      {"TensorScatterUpdate", scatterNdIntoTensor<Assign>},
      {"TensorScatterAdd", scatterNdIntoTensor<Add>},
      {"TensorScatterSub", scatterNdIntoTensor<Subtract>},
      {"TensorScatterMin", scatterNdIntoTensor<Min>},
      {"TensorScatterMax", scatterNdIntoTensor<Max>},
      {"ResourceScatterNdUpdate", onVariable<scatterNdIntoVariable<Assign>>},
      {"ResourceScatterNdAdd", onVariable<scatterNdIntoVariable<Add>>},
      {"ResourceScatterNdSub", onVariable<scatterNdIntoVariable<Subtract>>},
      {"ResourceScatterNdMin", onVariable<scatterNdIntoVariable<Min>>},
      {"ResourceScatterNdMax", onVariable<scatterNdIntoVariable<Max>>},
      {"ResourceScatterUpdate", onVariable<scatterIntoVariable<Assign>>},
      {"ResourceScatterAdd", onVariable<scatterIntoVariable<Add>>},
      {"ResourceScatterSub", onVariable<scatterIntoVariable<Subtract>>},
      {"ResourceScatterMul", onVariable<scatterIntoVariable<Multiply>>},
      {"ResourceScatterDiv", onVariable<scatterIntoVariable<Divide>>},
      {"ResourceScatterMin", onVariable<scatterIntoVariable<Min>>},
      {"ResourceScatterMax", onVariable<scatterIntoVariable<Max>>},
      {"InplaceUpdate", updateRows<Assign>},
      {"InplaceAdd", updateRows<Add>},
      {"InplaceSub", updateRows<Subtract>},
      {"DynamicStitch", dynamicStitch},
      {"ParallelDynamicStitch", dynamicStitch},
      {"SparseToDense", sparseToDense},
  };
  return kTable;
}

} // namespace tensorspool::runtime
