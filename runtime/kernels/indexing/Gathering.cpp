// Ops that read the parts of a tensor that indices name.
#include "Families.h"
#include "NdIndices.h"
#include "common/Copy.h"
#include "tensorspool/runtime/Threads.h"
#include "variables/VariableInputs.h"

namespace tensorspool::runtime {
namespace {

Tensor gathered(const Tensor& params, const Tensor& indexTensor, int64_t namedAxis, int64_t batchDims,
                bool hasAxis = true) {
  require(params.rank() > 0, "params must be at least 1 dimensional");
  const Shape &from = params.shape(), &positions = indexTensor.shape();
  int axis = axisWithin(namedAxis, params.rank());
  if (batchDims != 0) {
    require(batchDims >= -positions.rank() && batchDims <= positions.rank(),
            "Expected batch_dims in the range [", -positions.rank(), ", ", positions.rank(), "], but got ",
            batchDims);
    if (batchDims < 0)
      batchDims += positions.rank();
    if (!hasAxis)
      axis = batchDims;
    require(batchDims < params.rank(), "batch_dims (", batchDims, ") must be less than rank(params) (",
            params.rank(), ").");
    require(axis >= batchDims, "batch_dims (", batchDims, ") must be less than or equal to axis (", axis,
            ").");
    for (int index = 0; index < batchDims; ++index)
      require(from[index] == positions[index], "params.shape[", index, "]: ", from[index],
              " should be equal to indices.shape[", index, "]: ", positions[index]);
  }
  Tensor result(params.dtype(),
                from.slice(0, axis).append(positions.from(batchDims)).append(from.from(axis + 1)));
  if (result.size() == 0)
    return result;

  Integers indices(indexTensor);
  int64_t limit = from[axis], batches = sizeOfAxes(from, 0, batchDims),
          outer = sizeOfAxes(from, batchDims, axis);
  int64_t count = sizeFromAxis(positions, batchDims), row = 0;
  RowCopy copy(params.dtype(), sizeFromAxis(from, axis + 1));
  for (int64_t batch = 0; batch < batches; ++batch)
    for (int64_t block = batch * outer; block < (batch + 1) * outer; ++block)
      for (int64_t at = batch * count; at < (batch + 1) * count; ++at) {
        int64_t index = indices[at];
        if (!isIndexInto(index, limit)) [[unlikely]]
          failIndex("indices", positions, at, index, limit);
        copy(result.data(), row++, params.data(), block * limit + index);
      }
  return result;
}

void gather(KernelCall& call) { call.setOutput(0, gathered(call.input(0), call.input(1), 0, 0)); }

void gatherV2(KernelCall& call) {
  call.setOutput(0, gathered(call.input(0), call.input(1), scalarIn(call.input(2), "axis"),
                             call.attributes().getOr<int64_t>("batch_dims", 0)));
}

void gatherFromVariable(KernelCall& call) {
  if (!isReadOnHost(call))
    call.setOutput(0, gathered(valueOfVariable(call.input(0), call.outputType(0)), call.input(1), 0,
                               call.attributes().getOr<int64_t>("batch_dims", 0), false));
}

void gatherNdFrom(KernelCall& call, const Tensor& params) {
  const Tensor& indexTensor = call.input(1);
  require(params.rank() > 0, "params must be at least a vector");
  require(indexTensor.rank() > 0, "indices must be at least a vector");
  Shape positions = indexTensor.shape().slice(0, indexTensor.rank() - 1);
  NdIndices indices(indexTensor, positions, params.shape());
  Tensor& result = call.setOutput(0, Tensor(params.dtype(), Shape(positions).append(indices.rowShape())));
  if (indices.size() == 0)
    return;
  require(params.size() > 0,
          "Requested more than 0 entries, but params is empty.  Params shape: ", params.shape());
  int64_t length = indices.rowShape().size();
  RowCopy copy(params.dtype(), length);
  auto good = [&](int64_t first, std::span<const int64_t> rows) {
    copy.gather(result.data(), first, params.data(), rows);
  };
  auto bad = [&](int64_t at) {
    if (!ignoresBadIndices(call))
      indices.failAt(at);
    zeroElements(result.dtype(), addressOf(result, at * length), length);
  };
  parallelFor(indices.size(), 3 + copy.bytes() / 16,
              [&](int64_t begin, int64_t end) { indices.forEachRun(begin, end, good, bad); });
}

void gatherNd(KernelCall& call) { gatherNdFrom(call, call.input(0)); }

void gatherNdFromVariable(KernelCall& call) {
  if (!isReadOnHost(call))
    gatherNdFrom(call, valueOfVariable(call.input(0), call.outputType(0)));
}

void dynamicPartition(KernelCall& call) {
  const Tensor& data = call.input(0);
  const Shape& positions = call.input(1).shape();
  require(positions.rank() <= data.rank() && data.shape().slice(0, positions.rank()) == positions,
          "data.shape must start with partitions.shape, got data.shape = ", data.shape(),
          ", partitions.shape = ", positions);
  Integers partitions(call.input(1));
  std::vector<int64_t> counts(call.outputCount());
  for (int64_t at = 0; at < partitions.size(); ++at) {
    if (!isIndexInto(partitions[at], call.outputCount()))
      failIndex("partitions", positions, at, partitions[at], call.outputCount());
    ++counts[partitions[at]];
  }
  Shape row = data.shape().from(positions.rank());
  std::vector<std::byte*> ends;
  ends.reserve(counts.size());
  for (int index = 0; index < call.outputCount(); ++index)
    ends.push_back(call.setOutput(index, Tensor(data.dtype(), Shape{counts[index]}.append(row))).data());
  RowCopy copy(data.dtype(), row.size());
  for (int64_t at = 0; at < partitions.size(); ++at) {
    copy(ends[partitions[at]], 0, data.data(), at);
    ends[partitions[at]] += copy.bytes();
  }
}

} // namespace

KernelTable gatheringKernels() {
  static constexpr Kernel kTable[] = {
      {"Gather", gather},
      {"GatherV2", gatherV2},
      {"GatherNd", gatherNd},
      {"ResourceGather", onVariable<gatherFromVariable>},
      {"ResourceGatherNd", onVariable<gatherNdFromVariable>},
      {"DynamicPartition", dynamicPartition},
  };
  return kTable;
}

} // namespace tensorspool::runtime
