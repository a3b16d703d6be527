// Ops that rearrange sparse tensors.
#include "Sparse.h"

#include "Families.h"
#include "indexing/Update.h"
#include "tensorspool/runtime/Variants.h"

namespace tensorspool::runtime {
namespace {

void reorder(KernelCall& call) {
  Sparse input(call, 0);
  SparseBuilder builder;
  for (int64_t entry : input.sortedEntries())
    builder.add(Shape(input.index(entry)), input.values, entry);
  builder.setOutputs(call, input.values.dtype(), input.shape.rank());
}

void reshape(KernelCall& call) {
  const Tensor& indices = call.input(0);
  Shape from = shapeIn(call.input(1), "The dense shape"), to = vectorIn(call.input(2), "The new shape");
  requireRank(indices, 2, "The indices");
  require(indices.dim(1) == from.rank(), "Input tensor rank must match input shape length.");
  if (int unknown = std::ranges::find(to, -1) - to.begin(); unknown < to.rank()) {
    to[unknown] = 1;
    require(to.size() > 0, "reshape cannot infer the missing input size for an empty tensor");
    to[unknown] = from.size() / to.size();
  }
  require(to.size() == from.size(), "Input to reshape is a tensor with ", from.size(),
          " dense values, but the requested shape has ", to.size());
  require(indices.dim(0) == 0 || to.size() > 0,
          "Input tensor has values, but a dense shape without elements");
  Shape strides = stridesOf(to);
  auto* index = call.setOutput(0, Tensor(DType::Int64, {indices.dim(0), to.rank()})).data<int64_t>();
  for (int64_t entry = 0; entry < indices.dim(0); ++entry) {
    int64_t flat = 0;
    for (int axis = 0; axis < from.rank(); ++axis)
      flat = flat * from[axis] + indices.integer(entry * from.rank() + axis);
    for (int64_t stride : strides) {
      *index++ = flat / stride;
      flat %= stride;
    }
  }
  call.setOutput(1, integerVector(DType::Int64, to.dims()));
}

void slice(KernelCall& call) {
  Sparse input(call, 0);
  Shape start = shapeIn(call.input(3), "start"), shape = vectorIn(call.input(4), "size");
  for (int64_t size : shape)
    require(size >= 0, "Expected a non-negative size, got ", size);
  int rank = input.shape.rank();
  require(start.rank() == rank && shape.rank() == rank, "Expected start and size to be vectors of length ",
          rank);
  for (int axis = 0; axis < rank; ++axis)
    shape[axis] = std::max<int64_t>(std::min(shape[axis], input.shape[axis] - start[axis]), 0);
  SparseBuilder builder;
  for (int64_t entry = 0; entry < input.size(); ++entry) {
    Shape index(input.index(entry));
    bool isInside = true;
    for (int axis = 0; axis < rank; ++axis)
      isInside &= isIndexInto(index[axis] -= start[axis], shape[axis]);
    if (isInside)
      builder.add(index, input.values, entry);
  }
  builder.setOutputs(call, input.values.dtype(), rank);
  call.setOutput(2, integerVector(DType::Int64, shape.dims()));
}

void sliceGrad(KernelCall& call) {
  const Tensor &gradient = call.input(0), &whole = call.input(1), &part = call.input(3);
  Shape start = vectorIn(call.input(2), "input_start");
  requireRank(gradient, 1, "backprop_val_grad");
  requireRank(whole, 2, "input_indices");
  require(whole.dim(1) == start.rank() && part.shape() == Shape{gradient.size(), start.rank()},
          "The indices ", whole.shape(), " and ", part.shape(), " do not match ", gradient.size(),
          " values and the start ", start);
  Tensor& result = call.setOutput(0, Tensor::zeros(gradient.dtype(), {whole.dim(0)}));
  RowCopy copy(gradient.dtype(), 1);
  Integers before(whole), after(part);
  int64_t next = 0;
  for (int64_t entry = 0; entry < whole.dim(0) && next < gradient.size(); ++entry) {
    bool wasKept = true;
    for (int axis = 0, rank = start.rank(); axis < rank; ++axis)
      wasKept &= before[entry * rank + axis] == after[next * rank + axis] + start[axis];
    if (wasKept)
      copy(result.data(), entry, gradient.data(), next++);
  }
  if (next < gradient.size())
    fail(Code::Internal,
         "Elements of backprop_val_grad aren't all propagated. Num elements: ", gradient.size(),
         ", used: ", next);
}

void fillEmptyRows(KernelCall& call) {
  Sparse input(call, 0);
  const Tensor& filler = call.input(3);
  requireRank(filler, 0, "default_value");
  requireType(filler, input.values.dtype(), "default_value");
  auto rows = input.entriesByRow();
  bool* isEmpty = call.setOutput(2, Tensor(DType::Bool, {input.shape[0]})).data<bool>();
  auto* movedTo = call.setOutput(3, Tensor(DType::Int64, {input.size()})).data<int64_t>();
  SparseBuilder builder;
  for (int64_t row = 0; row < input.shape[0]; ++row) {
    isEmpty[row] = rows[row].empty();
    if (isEmpty[row]) {
      Shape index{row};
      while (index.rank() < input.shape.rank())
        index.append(0);
      builder.add(index, filler, 0);
    }
    for (int64_t entry : rows[row]) {
      movedTo[entry] = builder.size();
      builder.add(Shape(input.index(entry)), input.values, entry);
    }
  }
  builder.setOutputs(call, input.values.dtype(), input.shape.rank());
}

void fillEmptyRowsGrad(KernelCall& call) {
  const Tensor& gradient = call.input(1);
  requireRank(call.input(0), 1, "reverse_index_map");
  requireRank(gradient, 1, "grad_values");
  Integers movedTo(call.input(0));
  Tensor& ofValues = call.setOutput(0, Tensor(gradient.dtype(), {movedTo.size()}));
  Tensor& ofFiller = call.setOutput(1, Tensor::zeros(gradient.dtype(), {}));
  RowUpdate copy(Update::Assign, gradient.dtype(), 1), add(Update::Add, gradient.dtype(), 1);
  std::vector<bool> isFiller(gradient.size(), true);
  for (int64_t entry = 0; entry < movedTo.size(); ++entry) {
    require(isIndexInto(movedTo[entry], gradient.size()), "Elements in reverse index must be in [0, ",
            gradient.size(), ") but got ", movedTo[entry]);
    copy(ofValues.data(), entry, gradient.data(), movedTo[entry]);
    isFiller[movedTo[entry]] = false;
  }
  for (int64_t entry = 0; entry < gradient.size(); ++entry)
    if (isFiller[entry])
      add(ofFiller.data(), 0, gradient.data(), entry);
}

void storeParts(Tensor& variants, int64_t row, const Tensor& indices, const Tensor& values,
                const Shape& shape) {
  variants.setObject(3 * row, make<SparsePart>(indices));
  variants.setObject(3 * row + 1, make<SparsePart>(values));
  variants.setObject(3 * row + 2, make<SparsePart>(integerVector(DType::Int64, shape.dims())));
}

void serialize(KernelCall& call) {
  Sparse input(call, 0);
  storeParts(call.setOutput(0, Tensor(DType::Variant, {3})), 0, input.indices, input.values, input.shape);
}

void serializeMany(KernelCall& call) {
  Sparse input(call, 0);
  require(input.shape.rank() > 1,
          "Rank of input SparseTensor should be > 1, but saw rank: ", input.shape.rank());
  for (int64_t entry = 0; entry < input.size(); ++entry) {
    Shape index(input.index(entry));
    require(std::ranges::equal(index, input.shape, isIndexInto), "indices[", entry, "] = ", index,
            " is out of bounds of ", input.shape);
    require(entry == 0 || std::ranges::lexicographical_compare(input.index(entry - 1), index), "indices[",
            entry, "] = ", index,
            " is repeated or out of order. Use `tf.sparse.reorder` to sort the indices.");
  }
  auto rows = input.entriesByRow();
  Shape shape = input.shape.from(1);
  Tensor& variants = call.setOutput(0, Tensor(DType::Variant, {input.shape[0], 3}));
  for (int64_t row = 0; row < input.shape[0]; ++row) {
    SparseBuilder builder;
    for (int64_t entry : rows[row])
      builder.add(Shape(input.index(entry).subspan(1)), input.values, entry);
    storeParts(variants, row, builder.indices(shape.rank()), builder.values(input.values.dtype()), shape);
  }
}

void deserialize(KernelCall& call) {
  const Tensor& variants = call.input(0);
  requireType(variants, DType::Variant, "serialized_sparse");
  require(variants.rank() > 0 && variants.dim(variants.rank() - 1) == 3 && variants.size() > 0,
          "Serialized sparse should hold at least one tensor and have 3 as the last dimension ",
          variants.shape());
  auto part = [&](int64_t index) -> const Tensor& {
    const SparsePart* found = variants.object<SparsePart>(index);
    require(found != nullptr, "Could not get a tensor from serialized_sparse at ", index);
    return found->value;
  };
  Shape batch = variants.shape().slice(0, variants.rank() - 1), strides = stridesOf(batch), largest;
  SparseBuilder builder;
  for (int64_t row = 0; row < batch.size(); ++row) {
    Sparse one(part(3 * row), part(3 * row + 1), part(3 * row + 2));
    requireType(one.values, call.outputType(1), "The values of each sparse tensor");
    largest = row == 0 ? one.shape : largest;
    require(one.shape.rank() == largest.rank(), "Inconsistent shape across SparseTensors: ", largest, " vs. ",
            one.shape);
    for (int axis = 0; axis < largest.rank(); ++axis)
      largest[axis] = std::max(largest[axis], one.shape[axis]);
    Shape prefix;
    for (int axis = 0; axis < batch.rank(); ++axis)
      prefix.append(row / strides[axis] % batch[axis]);
    for (int64_t entry = 0; entry < one.size(); ++entry)
      builder.add(Shape(prefix).append(one.index(entry)), one.values, entry);
  }
  builder.setOutputs(call, call.outputType(1), batch.append(largest).rank());
  call.setOutput(2, integerVector(DType::Int64, batch.dims()));
}

/// The other form, a string, is a protocol buffer.
bool serializesToVariants(const Attributes& attributes) {
  return attributes.getOr("out_type", attributes.getOr("Tserialized", DType::String)) == DType::Variant;
}

} // namespace

KernelTable sparseKernels() {
  static constexpr Kernel kTable[] = {
      {"SparseReorder", reorder},
      {"SparseReshape", reshape},
      {"SparseSlice", slice},
      {"SparseSliceGrad", sliceGrad},
      {"SparseFillEmptyRows", fillEmptyRows},
      {"SparseFillEmptyRowsGrad", fillEmptyRowsGrad},
      {"SerializeSparse", serialize, serializesToVariants},
      {"SerializeManySparse", serializeMany, serializesToVariants},
      {"DeserializeSparse", onHandle<SparsePart, deserialize>, serializesToVariants},
  };
  return kTable;
}

} // namespace tensorspool::runtime
