// Ops on ragged tensors. Level i of the row splits says where each row of that level starts in the next one.
#include "Families.h"
#include "common/Copy.h"
#include "common/Dispatch.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Variants.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

void requireSplits(const Tensor& tensor, int64_t count) {
  requireRank(tensor, 1, "Ragged splits");
  Integers splits(tensor);
  require(splits.size() > 0, "Ragged splits may not be empty");
  require(splits[0] >= 0, "Ragged splits must be non-negative");
  for (int64_t row = 1; row < splits.size(); ++row)
    require(splits[row - 1] <= splits[row], "Ragged splits must be sorted");
  require(splits[splits.size() - 1] <= count, "Ragged splits must not point past values");
}

/// How many rows a level has; the level after the last is the values.
int64_t rowCount(const Ragged& ragged, size_t level) {
  return level < ragged.splits.size() ? ragged.splits[level].size() - 1 : ragged.values.dim(0);
}

/// The first `levels` inputs as splits, and the next as values.
Ref<Ragged> raggedIn(const KernelCall& call, int levels) {
  Ref<Ragged> ragged = make<Ragged>();
  for (int level = 0; level < levels; ++level)
    ragged->splits.push_back(call.input(level));
  ragged->values = call.input(levels);
  require(levels == 0 || ragged->values.rank() > 0, "The values of a ragged tensor must have rank 1 or more");
  for (int level = levels - 1; level >= 0; --level)
    requireSplits(ragged->splits[level], rowCount(*ragged, level + 1));
  return ragged;
}

/// Builds a ragged tensor from runs of the rows of others.
class RaggedBuilder {
public:
  explicit RaggedBuilder(int levels) : splits_(levels, {0}) {}

  /// Fills the first levels with rows of equal length, so that they stand for the dimensions of `shape`.
  void addUniformLevels(const Shape& shape) {
    for (int level = 0; level + 1 < shape.rank(); ++level)
      for (int64_t row = 0, count = sizeOfAxes(shape, 0, level + 1); row < count; ++row)
        addRow(level, shape[level + 1]);
  }
  void addRow(int level, int64_t length) { splits_[level].push_back(splits_[level].back() + length); }

  /// Appends the rows [begin, end) of a level of `source`, whose last level is this one's last.
  void addRows(const Ragged& source, size_t level, int64_t begin, int64_t end) {
    for (; level < source.splits.size(); ++level) {
      Integers splits(source.splits[level]);
      for (int64_t row = begin; row < end; ++row)
        addRow(splits_.size() - source.splits.size() + level, splits[row + 1] - splits[row]);
      begin = splits[begin];
      end = splits[end];
    }
    runs_.push_back({&source.values, begin, end});
    valueCount_ = addDims(valueCount_, end - begin);
  }

  Ref<Ragged> finish(DType splitType, DType valueType, const Shape& valueShape) const {
    Ref<Ragged> ragged = make<Ragged>();
    for (const std::vector<int64_t>& splits : splits_)
      ragged->splits.push_back(integerVector(splitType, splits));
    ragged->values = Tensor(valueType, Shape{valueCount_}.append(valueShape));
    int64_t size = valueShape.size(), offset = 0;
    for (auto [values, begin, end] : runs_) {
      require(begin == end || values->shape().from(1) == valueShape,
              "All flat_values must have compatible shapes.  Expected rows of shape ", valueShape,
              " but saw ", values->shape(),
              ".  If you are using tf.map_fn, then you may need to specify an explicit "
              "fn_output_signature with appropriate ragged_rank, and/or convert output tensors to "
              "RaggedTensors.");
      copyElements(valueType, addressOf(ragged->values, offset), addressOf(*values, begin * size),
                   (end - begin) * size);
      offset += (end - begin) * size;
    }
    return ragged;
  }

private:
  struct Run {
    const Tensor* values;
    int64_t begin, end;
  };
  std::vector<std::vector<int64_t>> splits_;
  std::vector<Run> runs_;
  int64_t valueCount_ = 0;
};

void setOutputs(KernelCall& call, const Ragged& ragged) {
  int levels = ragged.splits.size();
  require(levels + 1 == call.outputCount(), "Expected a ragged rank of ", call.outputCount() - 1, " but got ",
          levels);
  for (int level = 0; level < levels; ++level)
    call.setOutput(level, ragged.splits[level]);
  call.setOutput(levels, ragged.values);
}

void gather(KernelCall& call) {
  int levels = call.inputCount() - 2;
  require(levels > 0, "params_nested_splits must be non empty");
  Ref<Ragged> params = raggedIn(call, levels);
  const Shape& positions = call.input(levels + 1).shape();
  Integers indices(call.input(levels + 1));
  RaggedBuilder builder(levels + positions.rank() - 1);
  builder.addUniformLevels(positions);
  for (int64_t at = 0; at < indices.size(); ++at) {
    int64_t index = indices[at];
    if (!isIndexInto(index, rowCount(*params, 0)))
      failIndex("indices", positions, at, index, rowCount(*params, 0));
    if (positions.rank() > 0)
      builder.addRows(*params, 0, index, index + 1);
    else
      builder.addRows(*params, 1, params->splits[0].integer(index), params->splits[0].integer(index + 1));
  }
  setOutputs(call, *builder.finish(params->splits[0].dtype(), params->values.dtype(),
                                   params->values.shape().from(1)));
}

void toVariant(KernelCall& call) {
  int levels = call.inputCount() - 1;
  Ref<Ragged> whole = raggedIn(call, levels);
  for (int level = 0; level < levels; ++level) {
    const Tensor& splits = whole->splits[level];
    require(splits.integer(0) == 0 && splits.integer(splits.size() - 1) == rowCount(*whole, level + 1),
            "Invalid ragged splits: they must run from 0 to the number of ragged values, ",
            rowCount(*whole, level + 1));
  }
  if (!call.attribute<bool>("batched_input")) {
    call.setOutput(0, Tensor::ofObject(DType::Variant, std::move(whole)));
    return;
  }
  requireRankAtLeast(whole->values, 1, "A batched input");
  Shape valueShape = whole->values.shape().from(1);
  Tensor& rows = call.setOutput(0, Tensor(DType::Variant, {rowCount(*whole, 0)}));
  for (int64_t index = 0; index < rows.size(); ++index) {
    Ref<Ragged> row;
    if (levels == 0) {
      row = make<Ragged>();
      row->values = partOf(whole->values, valueShape, index * valueShape.size());
    } else {
      const Tensor& splits = whole->splits[0];
      RaggedBuilder builder(levels - 1);
      builder.addRows(*whole, 1, splits.integer(index), splits.integer(index + 1));
      row = builder.finish(splits.dtype(), whole->values.dtype(), valueShape);
    }
    rows.setObject(index, std::move(row));
  }
}

const Ragged& componentOf(const KernelCall& call, int64_t index, int64_t levels) {
  const auto* ragged = call.input(0).object<Ragged>(index);
  require(ragged != nullptr, "Input Variant element at index ", index, " doesn't hold a RaggedTensorVariant");
  require(std::ssize(ragged->splits) == levels,
          "Encoded input RaggedTensorVariant has ragged_rank=", ragged->splits.size(),
          ".  Expected ragged_rank=", levels, ".");
  requireType(ragged->values, call.attribute<DType>("Tvalues"), "The values of each ragged tensor");
  requireRankAtLeast(ragged->values, 1, "The values of each ragged tensor");
  for (const Tensor& splits : ragged->splits)
    requireType(splits, call.attribute<DType>("Tsplits"), "The row splits of each ragged tensor");
  return *ragged;
}

/// A vector of components without splits, for a result without any.
void stackComponents(KernelCall& call) {
  requireRank(call.input(0), 1, "For an output_ragged_rank of 0, the input");
  int64_t count = call.input(0).size();
  Shape shape = count > 0 ? componentOf(call, 0, 0).values.shape() : Shape();
  Tensor& result = call.output(0, Shape{count}.append(shape));
  for (int64_t index = 0; index < count; ++index) {
    const Tensor& values = componentOf(call, index, 0).values;
    require(values.shape() == shape, "All flat_values must have compatible shapes: ", shape, " vs. ",
            values.shape());
    copyElements(values.dtype(), addressOf(result, index * values.size()), values.data(), values.size());
  }
}

void fromVariant(KernelCall& call) {
  const Tensor& encoded = call.input(0);
  requireType(encoded, DType::Variant, "encoded_ragged");
  int levels = call.outputCount() - 1;
  if (levels == 0 && encoded.rank() > 0)
    return stackComponents(call);
  int64_t own = levels - encoded.rank(), stated = call.attribute<int64_t>("input_ragged_rank");
  require(
      own >= 0 && (stated == -1 || stated == own),
      "output_ragged_rank must be equal to input_ragged_rank + encoded_ragged.dims(); output_ragged_rank: ",
      levels, ", input_ragged_rank: ", stated, ", encoded_variant.dims(): ", encoded.rank(), ".");
  if (encoded.rank() == 0)
    return setOutputs(call, componentOf(call, 0, own));
  RaggedBuilder builder(levels);
  builder.addUniformLevels(encoded.shape());
  for (int64_t index = 0; index < encoded.size(); ++index) {
    const Ragged& component = componentOf(call, index, own);
    builder.addRow(encoded.rank() - 1, rowCount(component, 0));
    builder.addRows(component, 0, 0, rowCount(component, 0));
  }
  Shape valueShape = encoded.size() > 0 ? componentOf(call, 0, own).values.shape().from(1) : Shape();
  setOutputs(call, *builder.finish(call.attribute<DType>("Tsplits"), call.outputType(levels), valueShape));
}

/// Joins the values of the rows' gradients. A row that has none counts as zeros.
void toVariantGradient(KernelCall& call) {
  const Tensor& encoded = call.input(0);
  requireType(encoded, DType::Variant, "encoded_ragged_grad");
  Integers splits(call.input(1));
  Tensor& result = call.setOutput(0, Tensor::zeros(call.outputType(0), shapeIn(call.input(2))));
  int64_t offset = 0;
  for (int64_t index = 0; index < encoded.size(); ++index) {
    const auto* row = encoded.object<Ragged>(index);
    if (!row && encoded.size() == 1)
      return;
    require(row || index + 1 < splits.size(), "row_splits is too short for ", encoded.size(), " rows");
    int64_t size =
        row ? row->values.size() : (splits[index + 1] - splits[index]) * sizeFromAxis(result.shape(), 1);
    require(size >= 0 && size <= result.size() - offset, "The gradients do not fit the shape ",
            result.shape());
    if (row) {
      requireType(row->values, result.dtype(), "Each gradient");
      copyElements(result.dtype(), addressOf(result, offset), row->values.data(), size);
    }
    offset += size;
  }
}

void range(KernelCall& call) {
  int64_t rows = -1;
  for (int index = 0; index < 3; ++index) {
    const Tensor& input = call.input(index);
    requireType(input, call.outputType(1), "Each of starts, limits and deltas");
    require(input.rank() <= 1, "starts, limits, and deltas must each be a scalar or vector");
    require(input.rank() == 0 || rows == -1 || rows == input.dim(0),
            "starts, limits, and deltas must have the same shape");
    rows = input.rank() == 0 ? rows : input.dim(0);
  }
  rows = rows == -1 ? 1 : rows;
  dispatch<kFloats | kIndices>(call.outputType(1), [&]<class T>() {
    auto at = [&](int index, int64_t row) {
      return call.input(index).data<T>()[call.input(index).rank() * row];
    };
    std::vector<int64_t> splits{0};
    for (int64_t row = 0; row < rows; ++row) {
      require(at(2, row) != 0, "Requires delta != 0");
      using Exact = std::conditional_t<std::is_integral_v<T>, long double, T>;
      Exact length = std::ceil((Exact(at(1, row)) - Exact(at(0, row))) / Exact(at(2, row)));
      require(length < 0x1p62, "Requires ((limit - start) / delta) <= ", INT64_MAX);
      splits.push_back(addDims(splits.back(), length > 0 ? static_cast<int64_t>(length) : 0));
    }
    call.setOutput(0, integerVector(call.outputType(0), splits));
    T* values = call.output(1, {splits.back()}).data<T>();
    for (int64_t row = 0; row < rows; ++row) {
      T value = at(0, row);
      for (int64_t index = splits[row]; index < splits[row + 1]; ++index, value += at(2, row))
        values[index] = value;
    }
  });
}

/// For each item of one ragged level, its row and its place in that row.
struct Partition {
  Partition(const Tensor& tensor, std::string_view kind, int64_t rowCount) {
    requireRank(tensor, 1, "A row partition");
    Integers entries(tensor);
    if (kind == "ROW_SPLITS") {
      requireSplits(tensor, INT64_MAX);
      require(entries.size() - 1 <= rowCount && entries[0] == 0, "Invalid row split size.");
      for (int64_t row = 0; row + 1 < entries.size(); ++row)
        rows.resize(entries[row + 1], row);
    } else {
      require(kind == "VALUE_ROWIDS", "Unsupported partition type: ", kind);
      rows = tensor.integers();
    }
    for (size_t item = 0; item < rows.size(); ++item) {
      require(isIndexInto(rows[item], rowCount), "Got value_rowid=", rows[item], " which is not less than ",
              rowCount);
      places.push_back(item > 0 && rows[item] == rows[item - 1] ? places.back() + 1 : 0);
      widest = std::max(widest, places.back() + 1);
    }
  }
  std::vector<int64_t> rows, places;
  int64_t widest = 0;
};

void toTensor(KernelCall& call) {
  const Tensor &values = call.input(1), &background = call.input(2);
  auto kinds = call.attributes().list<std::string>("row_partition_types");
  require(!kinds.empty() && std::ssize(kinds) == call.inputCount() - 3, "Invalid row_partition_types");
  requireRankAtLeast(values, 1, "values");
  requireType(background, values.dtype(), "default_value");
  size_t first = kinds[0] == "FIRST_DIM_SIZE";
  require(first || kinds[0] == "ROW_SPLITS", "Cannot handle ", kinds[0], " in first dimension.");
  int64_t count = first ? onlyIntegerIn(call.input(3), "The first dimension") : call.input(3).size() - 1;
  require(count >= 0, "The first dimension must not be negative");
  Shape natural{count};
  std::vector<Partition> partitions;
  for (size_t index = first; index < kinds.size(); ++index) {
    const Partition& partition = partitions.emplace_back(call.input(3 + index), kinds[index], count);
    natural.append(partition.widest);
    count = partition.rows.size();
  }
  require(count <= values.dim(0), "The row partitions point past the values");

  int outer = natural.rank();
  Shape valueShape = values.shape().from(1), shape = natural.append(valueShape),
        wanted = partialShapeIn(call.input(0));
  require(!wanted.hasRank() || (wanted.rank() == shape.rank() && compatible(wanted.from(outer), valueShape)),
          "rt_input.shape and shape=", wanted, " are incompatible");
  for (int axis = 0; axis < wanted.rank(); ++axis)
    shape[axis] = wanted[axis] >= 0 ? wanted[axis] : shape[axis];
  require(broadcastStrides(background.shape(), valueShape).has_value(),
          "default_value.shape=", background.shape(), " and rt_input.flat_values.shape=", values.shape(),
          " are incompatible");
  Tensor& result =
      call.setOutput(0, selected(background, shape, *broadcastStrides(background.shape(), shape)));
  result.makeWritable();

  RowCopy copy(values.dtype(), valueShape.size());
  Shape strides = stridesOf(shape.slice(0, outer));
  for (int64_t value = 0; value < count; ++value) {
    int64_t item = value, row = 0;
    bool isKept = true;
    for (int axis = outer - 1; axis > 0; item = partitions[--axis].rows[item]) {
      int64_t place = partitions[axis - 1].places[item];
      isKept &= place < shape[axis];
      row += place * strides[axis];
    }
    if (isKept && item < shape[0])
      copy(result.data(), row + item * strides[0], values.data(), value);
  }
}

void toSparse(KernelCall& call) {
  int levels = call.inputCount() - 1;
  require(levels > 0, "rt_nested_splits must be non empty");
  Ref<Ragged> ragged = raggedIn(call, levels);
  Shape shape{rowCount(*ragged, 0)}, valueShape = ragged->values.shape().from(1);
  std::vector<Partition> partitions;
  for (int level = 0; level < levels; ++level) {
    const Partition& partition =
        partitions.emplace_back(ragged->splits[level], "ROW_SPLITS", rowCount(*ragged, level));
    require(std::ssize(partition.rows) == rowCount(*ragged, level + 1),
            "Final value of ragged splits must match the length the corresponding ragged values.");
    shape.append(partition.widest);
  }
  shape.append(valueShape);
  int64_t size = ragged->values.size();
  auto* index = call.setOutput(0, Tensor(DType::Int64, {size, shape.rank()})).data<int64_t>();
  for (int64_t element = 0; element < size; ++element, index += shape.rank()) {
    int64_t item = element;
    for (int axis = shape.rank() - 1; axis > levels; item /= shape[axis--])
      index[axis] = item % shape[axis];
    for (int axis = levels; axis > 0; item = partitions[--axis].rows[item])
      index[axis] = partitions[axis - 1].places[item];
    index[0] = item;
  }
  call.setOutput(1, ragged->values.view({size}));
  call.setOutput(2, integerVector(DType::Int64, shape.dims()));
}

} // namespace

KernelTable raggedKernels() {
  static constexpr Kernel kTable[] = {
      {"RaggedGather", gather},
      {"RaggedRange", range, acceptsTypes<kFloats | kIndices>},
      {"RaggedTensorToVariant", toVariant},
      {"RaggedTensorFromVariant", onHandle<Ragged, fromVariant>},
      {"RaggedTensorToVariantGradient", onHandle<Ragged, toVariantGradient>},
      {"RaggedTensorToTensor", toTensor},
      {"RaggedTensorToSparse", toSparse},
  };
  return kTable;
}

} // namespace tensorspool::runtime
