// Arithmetic on sparse tensors.
#include "Sparse.h"
#include "elementwise/Arithmetic.h"
#include "indexing/Update.h"
#include "reduction/Reduce.h"

namespace tensorspool::runtime {
namespace {

/// Calls `visit(index, i, j)` for each index of two ordered tensors, with -1 for the entry that one lacks.
template <class Visit>
void merge(const Sparse& a, const Sparse& b, const Visit& visit) {
  require(a.shape.rank() > 0 && a.shape == b.shape, "Operands' shapes do not match: got ", a.shape, " and ",
          b.shape);
  for (int64_t i = 0, j = 0; i < a.size() || j < b.size();) {
    std::strong_ordering order = i == a.size()   ? std::strong_ordering::greater
                                 : j == b.size() ? std::strong_ordering::less
                                                 : compareIndices(a.index(i), b.index(j));
    visit(order <= 0 ? a.index(i) : b.index(j), order <= 0 ? i : -1, order >= 0 ? j : -1);
    i += order <= 0;
    j += order >= 0;
  }
}

/// Makes outputs 0 and 1 of what `join(x, y, inBoth)` gives, where a missing value is zero.
template <TypeSet Types, class Join>
void joinEntries(KernelCall& call, const Join& join) {
  Sparse a(call, 0), b(call, 3);
  Tensor values(a.values.dtype(), {a.size() + b.size()});
  std::vector<int64_t> indices;
  int64_t count = 0;
  dispatch<Types>(values.dtype(), [&]<class T>() {
    const T *x = numbers<T>(a.values), *y = numbers<T>(b.values);
    merge(a, b, [&](SparseIndex index, int64_t i, int64_t j) {
      if (std::optional<T> value = join(i < 0 ? T(0) : x[i], j < 0 ? T(0) : y[j], i >= 0 && j >= 0)) {
        indices.insert(indices.end(), index.begin(), index.end());
        values.data<T>()[count++] = *value;
      }
    });
  });
  call.setOutput(0, Tensor::ofIntegers(DType::Int64, {count, a.shape.rank()}, indices));
  call.setOutput(1, values.view({count}));
}

void add(KernelCall& call) {
  double threshold = realScalarIn(call.input(6), "The magnitude threshold");
  joinEntries<kFloats | kIndices | kComplexes>(call, [=]<class T>(T x, T y, bool inBoth) {
    return !inBoth || threshold <= std::abs(x + y) ? std::optional<T>(x + y) : std::nullopt;
  });
  call.setOutput(2, call.input(2));
}

template <bool Greatest>
void extreme(KernelCall& call) {
  joinEntries<kWideReals>(call,
                          []<class T>(T x, T y, bool) { return Greatest ? maximum(x, y) : minimum(x, y); });
}

void addGrad(KernelCall& call) {
  const Tensor &gradient = call.input(0), &sum = call.input(3);
  requireRank(gradient, 1, "backprop_val_grad");
  require(sum.rank() == 2 && sum.dim(0) == gradient.size(), "sum_indices must have a row for each of ",
          gradient.size(), " values, but has the shape ", sum.shape());
  auto rowOf = [](const Tensor& indices, int64_t entry) {
    return SparseIndex(numbers<int64_t>(indices) + entry * indices.dim(1), indices.dim(1));
  };
  RowCopy copy(gradient.dtype(), 1);
  for (int operand = 0; operand < 2; ++operand) {
    const Tensor& indices = call.input(1 + operand);
    require(indices.rank() == 2 && indices.dim(1) == sum.dim(1),
            "The operands should have the same ndims: ", indices.shape(), " vs. ", sum.shape());
    Tensor& result = call.setOutput(operand, Tensor::zeros(gradient.dtype(), {indices.dim(0)}));
    for (int64_t entry = 0, total = 0; entry < indices.dim(0) && total < sum.dim(0);) {
      std::strong_ordering order = compareIndices(rowOf(indices, entry), rowOf(sum, total));
      if (order == 0)
        copy(result.data(), entry, gradient.data(), total);
      entry += order <= 0;
      total += order >= 0;
    }
  }
}

int64_t offsetOf(SparseIndex index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!isIndexInto(index[axis], shape[axis]))
      fail(Code::InvalidArgument, "The sparse index ", Shape(index), " is out-of-bounds of ", shape);
    offset += index[axis] * strides[axis];
  }
  return offset;
}

void addToDense(KernelCall& call) {
  Sparse sparse(convert(call.input(0), DType::Int64), call.input(1), call.input(2));
  require(sparse.shape.rank() > 0 && sparse.shape == call.input(3).shape(), "Dimensions ", sparse.shape,
          " and ", call.input(3).shape(), " are not compatible");
  Tensor& result = call.setOutput(0, call.take(3));
  requireType(result, sparse.values.dtype());
  result.makeWritable();
  RowUpdate update(Update::Add, result.dtype(), 1);
  Shape strides = stridesOf(sparse.shape);
  for (int64_t entry = 0; entry < sparse.size(); ++entry)
    update(result.data(), offsetOf(sparse.index(entry), sparse.shape, strides), sparse.values.data(), entry);
}

/// Combines each value with the element of a dense tensor at its index.
template <Update How>
void withDense(KernelCall& call) {
  Sparse sparse(call, 0);
  const Tensor& dense = call.input(3);
  requireType(dense, sparse.values.dtype());
  std::optional<Shape> strides = broadcastStrides(dense.shape(), sparse.shape);
  require(sparse.shape.rank() > 0 && strides.has_value(),
          "This op broadcasts dense to sparse only; got incompatible shapes: ", sparse.shape, " vs. ",
          dense.shape());
  Tensor met(dense.dtype(), {sparse.size()});
  RowCopy copy(dense.dtype(), 1);
  for (int64_t entry = 0; entry < sparse.size(); ++entry) {
    copy(met.data(), entry, dense.data(), offsetOf(sparse.index(entry), sparse.shape, *strides));
    require(How != Update::Divide || !isInteger(met.dtype()) || met.integer(entry) != 0,
            "Integer division by zero");
  }
  RowUpdate(How, dense.dtype(), sparse.size())(call.setOutput(0, sparse.values.clone()).data(), 0, met.data(),
                                               0);
}

/// The values in the order of their indices, and in runs that share the first `rank` numbers of those.
struct Groups {
  Groups(const Sparse& sparse, int rank)
      : values(sparse.values.dtype(), {sparse.size()}), entries(sparse.sortedEntries()) {
    RowCopy copy(values.dtype(), 1);
    for (int64_t place = 0; place < sparse.size(); ++place) {
      copy(values.data(), place, sparse.values.data(), entries[place]);
      if (place == 0 || !std::ranges::equal(sparse.index(entries[place]).first(rank),
                                            sparse.index(entries[place - 1]).first(rank)))
        starts.push_back(place);
    }
    starts.push_back(sparse.size());
  }
  int64_t size() const { return std::ssize(starts) - 1; }
  template <class T>
  std::span<T> run(int64_t group) const {
    return {values.data<T>() + starts[group], values.data<T>() + starts[group + 1]};
  }

  Tensor values;
  std::vector<int64_t> entries, starts;
};

/// As in TensorFlow, the values come in the order of their indices, whatever order they were given in.
void softmax(KernelCall& call) {
  Sparse sparse(call, 0);
  require(sparse.shape.rank() >= 2, "Input should have rank >= 2, but received shape: ", sparse.shape);
  Groups rows(sparse, sparse.shape.rank() - 1);
  dispatch<kFloats>(rows.values.dtype(), [&]<class T>() {
    for (int64_t group = 0; group < rows.size(); ++group) {
      std::span<T> row = rows.run<T>(group);
      for (T top = reduceRow<Reducer::Maximum>(row.data(), row.size()); T& value : row)
        value = std::exp(value - top);
      for (T sum = sumOfRow(row.data(), row.size()); T& value : row)
        value /= sum;
    }
  });
  call.setOutput(0, std::move(rows.values));
}

/// Only the values that are there take part. A dense result is zero where there are none.
template <Reducer R, bool ToSparse>
void reduce(KernelCall& call) {
  Sparse given(call, 0);
  int rank = given.shape.rank();
  std::vector<bool> isReduced(rank);
  require(call.input(3).rank() <= 1,
          "Expected reduction_axes to be a scalar or a vector; got shape: ", call.input(3).shape());
  for (int64_t axis : call.input(3).integers())
    isReduced[axisWithin(axis, rank, "reduction dimension")] = true;
  bool keepDims = call.attribute<bool>("keep_dims");
  Shape shape, kept;
  for (int axis = 0; axis < rank; ++axis)
    if (keepDims || !isReduced[axis]) {
      shape.append(isReduced[axis] ? 1 : given.shape[axis]);
      kept.append(axis);
    }
  Tensor indices(DType::Int64, {given.size(), shape.rank()});
  auto* next = indices.data<int64_t>();
  for (int64_t entry = 0; entry < given.size(); ++entry)
    for (int64_t axis : kept)
      *next++ = isReduced[axis] ? 0 : given.index(entry)[axis];
  Sparse projected(indices, given.values, integerVector(DType::Int64, shape.dims()));

  Groups groups(projected, shape.rank());
  Tensor totals(given.values.dtype(), {groups.size()});
  dispatch<R == Reducer::Sum ? kWideNumbers : kWideReals>(totals.dtype(), [&]<class T>() {
    for (int64_t group = 0; group < groups.size(); ++group) {
      std::span<T> run = groups.run<T>(group);
      if constexpr (R == Reducer::Sum && std::is_floating_point_v<T>)
        totals.data<T>()[group] = sumOfRow(run.data(), run.size());
      else
        totals.data<T>()[group] = reduceRow<R>(run.data(), run.size());
    }
  });
  auto indexOf = [&](int64_t group) { return projected.index(groups.entries[groups.starts[group]]); };
  if (ToSparse) {
    SparseBuilder builder;
    for (int64_t group = 0; group < groups.size(); ++group)
      builder.add(Shape(indexOf(group)), totals, group);
    builder.setOutputs(call, totals.dtype(), shape.rank());
    call.setOutput(2, integerVector(DType::Int64, shape.dims()));
    return;
  }
  Tensor& result = call.setOutput(0, Tensor::zeros(totals.dtype(), shape));
  RowCopy copy(totals.dtype(), 1);
  Shape strides = stridesOf(shape);
  for (int64_t group = 0; group < groups.size(); ++group)
    copy(result.data(), offsetOf(indexOf(group), shape, strides), totals.data(), group);
}

} // namespace

KernelTable sparseMathKernels() {
  using enum Reducer;
  static constexpr Kernel kTable[] = {
      widening<kFloats | kIndices | kComplexes, add>("SparseAdd"),
      {"SparseAddGrad", addGrad},
      widening<kWideReals, extreme<true>>("SparseSparseMaximum"),
      widening<kWideReals, extreme<false>>("SparseSparseMinimum"),
      {"SparseTensorDenseAdd", addToDense, acceptsTypes<kNumbers | kHalves>},
      widening<kWideNumbers, withDense<Update::Add>>("SparseDenseCwiseAdd"),
      widening<kWideNumbers, withDense<Update::Multiply>>("SparseDenseCwiseMul"),
      widening<kWideNumbers, withDense<Update::Divide>>("SparseDenseCwiseDiv"),
      widening<kFloats, softmax>("SparseSoftmax"),
      widening<kWideNumbers, reduce<Sum, false>>("SparseReduceSum"),
      widening<kWideNumbers, reduce<Sum, true>>("SparseReduceSumSparse"),
      widening<kWideReals, reduce<Maximum, false>>("SparseReduceMax"),
      widening<kWideReals, reduce<Maximum, true>>("SparseReduceMaxSparse"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
