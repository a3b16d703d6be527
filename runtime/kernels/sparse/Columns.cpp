// Ops that feature columns and preprocessing layers apply to batches of sparse or ragged rows.
#include "common/Compute.h"
#include "common/Copy.h"
#include "strings/Hashing.h"
#include "strings/Texts.h"

namespace tensorspool::runtime {
namespace {

/// Checks that these are the parts of one sparse tensor, and returns its dense shape.
Shape sparseShape(const Tensor& indices, const Tensor& values, const Tensor& denseShape) {
  Shape shape = vectorIn(denseShape, "The dense shape");
  requireType(indices, DType::Int64, "The indices");
  require(values.rank() == 1 && indices.shape() == Shape{values.size(), shape.rank()} && shape.isFull(),
          "Indices of shape ", indices.shape(), " do not match values of shape ", values.shape(),
          " and the dense shape ", shape);
  return shape;
}

/// A batch of rows of strings or integers.
struct Column {
  const Tensor& values;
  std::vector<int64_t> splits;

  int64_t lengthOf(int64_t row) const { return splits[row + 1] - splits[row]; }
};

/// The inputs are the indices, values and shapes of the sparse columns, and then the dense columns.
std::vector<Column> columnsOf(const KernelCall& call) {
  std::vector<Column> columns;
  int sparseCount = call.attribute<int64_t>("N");
  for (int index = 0; index < sparseCount; ++index) {
    const Tensor &indices = call.input(index), &values = call.input(sparseCount + index);
    Shape shape = sparseShape(indices, values, call.input(2 * sparseCount + index));
    require(shape.rank() == 2, "A sparse column must be a matrix, but has shape ", shape);
    Column& column = columns.emplace_back(values, std::vector<int64_t>{0});
    column.splits.reserve(shape[0] + 1);
    for (int64_t row = 0, entry = 0; row < shape[0]; ++row) {
      while (entry < values.size() && indices.data<int64_t>()[2 * entry] == row)
        ++entry;
      column.splits.push_back(entry);
    }
  }
  for (int index = 0; index < std::ssize(call.attribute<Attribute::List>("dense_types")); ++index) {
    const Tensor& values = call.input(3 * sparseCount + index);
    requireRank(values, 2, "A dense column");
    Column& column = columns.emplace_back(values, std::vector<int64_t>(values.dim(0) + 1));
    for (int64_t row = 0; row <= values.dim(0); ++row)
      column.splits[row] = row * values.dim(1);
  }
  require(!columns.empty(), "Expected at least one column");
  for (const Column& column : columns)
    require(column.splits.size() == columns[0].splits.size(), "Expected batch size ",
            columns[0].splits.size() - 1, " got ", column.splits.size() - 1);
  return columns;
}

/// Each row gets every combination of one value from each column, the last column running fastest.
void cross(KernelCall& call) {
  std::vector<Column> columns = columnsOf(call);
  std::vector<int64_t> counts(columns[0].splits.size() - 1, 1);
  int64_t total = 0, widest = 0;
  for (int64_t row = 0; row < std::ssize(counts); ++row) {
    for (const Column& column : columns)
      counts[row] = multiplyDims(counts[row], column.lengthOf(row));
    total = addDims(total, counts[row]);
    widest = std::max(widest, counts[row]);
  }
  auto* indices = call.output(0, {total, 2}).data<int64_t>();
  const Tensor& crosses = call.output(1, {total});
  call.setOutput(2, integerVector(DType::Int64, std::array{std::ssize(counts), widest}));

  bool isHashed = call.attributes().getOr("hashed_output", false);
  requireType(crosses, isHashed ? DType::Int64 : DType::String, "The crosses");
  std::string_view separator = call.attributes().find<bool>("hashed_output")
                                   ? "_X_"
                                   : scalarTextIn(call.input(call.inputCount() - 1), "sep");
  int64_t buckets = call.attributes().getOr<int64_t>("num_buckets", 0),
          hashKey = call.attributes().getOr<int64_t>("hash_key", 0);
  for (int64_t row = 0, entry = 0; row < std::ssize(counts); ++row)
    for (int64_t combination = 0; combination < counts[row]; ++combination, ++entry) {
      indices[2 * entry] = row;
      indices[2 * entry + 1] = combination;
      uint64_t hash = hashKey;
      std::string text;
      int64_t period = counts[row];
      for (const Column& column : columns) {
        period /= column.lengthOf(row);
        int64_t at = column.splits[row] + combination / period % column.lengthOf(row);
        bool isText = column.values.dtype() == DType::String;
        if (isHashed)
          hash = extendFingerprint(hash, isText ? fingerprint(Texts(column.values)[at])
                                                : column.values.integer(at));
        else
          text.append(&column == columns.data() ? "" : separator)
              .append(isText ? std::string(Texts(column.values)[at])
                             : std::to_string(column.values.integer(at)));
      }
      if (isHashed)
        crosses.data<int64_t>()[entry] = hash % (buckets > 0 ? buckets : INT64_MAX);
      else
        setText(crosses, entry, std::move(text));
    }
}

void concat(KernelCall& call) {
  int count = call.inputCount() / 3;
  Shape shape = vectorIn(call.input(2 * count), "The dense shape");
  int rank = shape.rank(), axis = axisWithin(call.attribute<int64_t>("concat_dim"), rank, "concat_dim");
  shape[axis] = 0;
  std::vector<std::pair<Shape, const std::byte*>> entries;
  for (int part = 0; part < count; ++part) {
    const Tensor &indices = call.input(part), &values = call.input(count + part);
    Shape own = sparseShape(indices, values, call.input(2 * count + part));
    require(own.rank() == rank && own.slice(0, axis) == shape.slice(0, axis) &&
                own.from(axis + 1) == shape.from(axis + 1),
            "Input shapes must match but for the axis, but input ", part, " has shape ", own);
    for (int64_t entry = 0; entry < values.size(); ++entry)
      entries
          .emplace_back(Shape(indices.elements<int64_t>().subspan(entry * rank, rank)),
                        addressOf(values, entry))
          .first[axis] += shape[axis];
    shape[axis] = addDims(shape[axis], own[axis]);
  }
  std::ranges::sort(entries, [](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a.first, b.first);
  });
  auto* indices = call.output(0, {std::ssize(entries), rank}).data<int64_t>();
  const Tensor& values = call.output(1, {std::ssize(entries)});
  for (int64_t entry = 0; const auto& [index, value] : entries) {
    indices = std::ranges::copy(index, indices).out;
    copyElements(values.dtype(), addressOf(values, entry++), value, 1);
  }
  call.setOutput(2, integerVector(DType::Int64, shape.dims()));
}

/// The last two inputs are the number of bins and the weights. `rows` holds the row of each value.
void countInRows(KernelCall& call, const Tensor& values, Shape outer, const std::vector<int64_t>& rows) {
  int64_t size = scalarIn(call.input(call.inputCount() - 2), "size");
  const Tensor& weights = call.input(call.inputCount() - 1);
  require(size >= 0, "size (", size, ") must be non-negative");
  require(weights.size() == 0 || weights.size() == values.size(),
          "weights must be empty or match the values");
  int64_t rowCount = outer.size();
  const Tensor& counts = call.setOutput(0, Tensor::zeros(weights.dtype(), outer.append(size)));
  bool isBinary = call.attribute<bool>("binary_output"), isWeighted = weights.size() > 0;
  Integers bins(values);
  dispatch<kFloats | kIndices>(weights.dtype(), [&]<class T>() {
    for (int64_t entry = 0; entry < bins.size(); ++entry) {
      require(bins[entry] >= 0, "Input must be non-negative");
      require(isIndexInto(rows[entry], rowCount), "Index out of bound. `batch` (", rows[entry],
              ") must be less than the dimension size (", rowCount, ").");
      if (bins[entry] >= size)
        continue;
      T& count = counts.data<T>()[rows[entry] * size + bins[entry]];
      count = isBinary ? 1 : count + (isWeighted ? weights.data<T>()[entry] : 1);
    }
  });
}

void sparseBincount(KernelCall& call) {
  const Tensor& values = call.input(1);
  Shape shape = sparseShape(call.input(0), values, call.input(2));
  require(shape.rank() > 0, "The dense shape must have at least one element");
  std::vector<int64_t> rows(values.size());
  for (int64_t entry = 0; shape.rank() > 1 && entry < values.size(); ++entry)
    rows[entry] = call.input(0).data<int64_t>()[entry * shape.rank()];
  countInRows(call, values, shape.slice(0, shape.rank() > 1), rows);
}

void raggedBincount(KernelCall& call) {
  std::vector<int64_t> splits = rowSplitsIn(call.input(0), call.input(1).size()), rows;
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row)
    rows.resize(splits[row + 1], row);
  countInRows(call, call.input(1), {std::ssize(splits) - 1}, rows);
}

} // namespace

KernelTable columnKernels() {
  static constexpr Kernel kTable[] = {{"SparseCross", cross},
                                      {"SparseCrossV2", cross},
                                      {"SparseConcat", concat},
                                      {"SparseBincount", sparseBincount},
                                      {"RaggedBincount", raggedBincount}};
  return kTable;
}

} // namespace tensorspool::runtime
