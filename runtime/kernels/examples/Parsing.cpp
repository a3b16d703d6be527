// The versions of these ops differ only in which keys are inputs and which are attributes. Where one example
// is given as a scalar, no output has an axis for the batch.
#include "Examples.h"
#include "common/Copy.h"
#include "strings/Texts.h"

namespace tensorspool::runtime {
namespace {

using Keys = std::vector<std::string_view>;

/// What is asked of one part of the examples, and the first of the outputs that get it.
struct Request {
  Keys sparse, dense, ragged;
  std::vector<Shape> denseShapes;
  int firstOutput = 0;
  bool isOfSequences = false;

  int sparseOutput(int part, int index) const { return firstOutput + part * std::ssize(sparse) + index; }
  int denseOutput(int index) const { return sparseOutput(3, index); }
  int outputAfterDense(int index) const { return denseOutput(std::ssize(dense) + index); }

  ExampleBatch read(const Tensor& serialized, ExampleBatch::Part part) const {
    require(serialized.rank() <= 1,
            "Expected serialized to be a scalar or vector, got shape: ", serialized.shape());
    require(dense.size() == denseShapes.size(), "Expected ", denseShapes.size(), " dense keys, but got ",
            dense.size());
    Keys all = dense;
    all.insert(all.end(), sparse.begin(), sparse.end());
    all.insert(all.end(), ragged.begin(), ragged.end());
    // TensorFlow's three parsers differ on whether a feature without a list hides an earlier one.
    return {serialized, part, all, isOfSequences ? 0 : serialized.rank() == 0 ? all.size() : dense.size()};
  }
};

Keys keysIn(const Tensor& tensor, size_t count) {
  Texts texts(tensor);
  require(tensor.rank() <= 1 && static_cast<size_t>(texts.size()) == count, "Expected ", count,
          " keys, but got shape ", tensor.shape());
  Keys keys;
  for (size_t index = 0; index < count; ++index)
    keys.push_back(texts[index]);
  return keys;
}

size_t lengthOf(const KernelCall& call, std::string_view list) {
  return call.attribute<Attribute::List>(list).size();
}

Keys keysOfAttribute(const KernelCall& call, std::string_view name, size_t count) {
  Keys keys;
  for (const Attribute& key : call.attribute<Attribute::List>(name))
    keys.emplace_back(std::get<std::string>(key.value));
  require(keys.size() == count, "Expected ", count, " of ", name, ", but got ", keys.size());
  return keys;
}

/// `placeOf(row)` gives the leading indices of a row's values, which lie within `outer`.
template <class PlaceOf>
void setSparse(KernelCall& call, const Request& request, int index, const FeatureRows& rows, Shape outer,
               const PlaceOf& placeOf) {
  int skipped = call.input(0).rank() == 0;
  int64_t* next =
      call.output(request.sparseOutput(0, index), {rows.splits().back(), outer.rank() + 1 - skipped})
          .template data<int64_t>();
  int64_t widest = 0;
  for (int64_t row = 0; row < rows.rowCount(); ++row) {
    Shape place = placeOf(row).from(skipped);
    for (int64_t column = 0; column < rows.lengthOf(row); ++column) {
      next = std::ranges::copy(place, next).out;
      *next++ = column;
    }
    widest = std::max(widest, rows.lengthOf(row));
  }
  call.setOutput(request.sparseOutput(1, index), rows.values());
  call.setOutput(request.sparseOutput(2, index),
                 integerVector(DType::Int64, outer.append(widest).from(skipped).dims()));
}

FeatureRows rowsOf(const ExampleBatch& batch, std::string_view key, DType dtype) {
  FeatureRows rows(key, dtype);
  for (int64_t example = 0; example < batch.size(); ++example)
    rows.add(batch.find(key, example).value_or(""));
  return rows;
}

Tensor fixedLength(const ExampleBatch& batch, std::string_view key, const Shape& shape,
                   const Tensor& otherwise, Shape outer) {
  require(otherwise.size() == 0 || otherwise.shape() == shape, "The default of '", key, "' has shape ",
          otherwise.shape(), ", which is not compatible with ", shape);
  FeatureRows rows(key, otherwise.dtype());
  int64_t width = shape.size();
  for (int64_t example = 0; example < batch.size(); ++example)
    if (rows.add(batch.find(key, example).value_or("")))
      require(rows.lengthOf(example) == width, "Key: ", key, ", Index: ", example,
              ". Number of values != expected. Values size: ", rows.lengthOf(example),
              " but output shape: ", shape);
    else if (batch.find(key, example))
      require(width == 0, "Unexpected number of elements in example for feature ", key);
    else
      require(otherwise.size() > 0, "Feature: ", key, " (data type: ", otherwise.dtype(),
              ") is required but could not be found.");
  Tensor values = rows.values(), result(otherwise.dtype(), outer.append(shape));
  for (int64_t row = 0; row < batch.size(); ++row)
    copyElements(result.dtype(), addressOf(result, row * width),
                 rows.lengthOf(row) > 0 ? addressOf(values, rows.splits()[row]) : otherwise.data(), width);
  return result;
}

/// Each example's values, from `splits[example]` on, as items of a shape, padded to the most that any has.
Tensor padded(const Tensor& values, const std::vector<int64_t>& splits, Shape outer, int64_t mostItems,
              const Shape& item, const Tensor& padding) {
  Tensor result = filled(outer.append(mostItems).append(item), padding);
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row)
    copyElements(result.dtype(), addressOf(result, row * mostItems * item.size()),
                 addressOf(values, splits[row]), splits[row + 1] - splits[row]);
  return result;
}

Tensor anyLength(const ExampleBatch& batch, std::string_view key, const Shape& item, const Tensor& padding,
                 const Shape& outer) {
  require(padding.size() == 1, "The feature '", key,
          "' has a variable length, so its default must be one value to pad with");
  FeatureRows rows = rowsOf(batch, key, padding.dtype());
  int64_t width = item.size(), most = 0;
  for (int64_t row = 0; row < batch.size(); ++row) {
    require(width > 0 && rows.lengthOf(row) % width == 0, "Key: ", key, ", Index: ", row,
            ". Number of values is not a multiple of stride length. Saw ", rows.lengthOf(row),
            " values but output shape is: ", item);
    most = std::max(most, rows.lengthOf(row) / width);
  }
  return padded(rows.values(), rows.splits(), outer, most, item, padding);
}

/// The defaults of the dense features are the last inputs.
void parseFeatures(KernelCall& call, const Request& request) {
  ExampleBatch batch = request.read(call.input(0), ExampleBatch::Part::Features);
  for (int index = 0; index < std::ssize(request.sparse); ++index)
    setSparse(call, request, index,
              rowsOf(batch, request.sparse[index], call.outputType(request.sparseOutput(1, index))),
              {batch.size()}, [](int64_t row) { return Shape{row}; });
  for (int index = 0, count = std::ssize(request.dense); index < count; ++index) {
    const Shape& shape = request.denseShapes[index];
    const Tensor& otherwise = call.input(call.inputCount() - count + index);
    require(shape.hasRank(), "The shape of the feature '", request.dense[index], "' has unknown rank");
    call.setOutput(
        request.denseOutput(index),
        shape.rank() > 0 && shape[0] < 0
            ? anyLength(batch, request.dense[index], shape.from(1), otherwise, call.input(0).shape())
            : fixedLength(batch, request.dense[index], shape, otherwise, call.input(0).shape()));
  }
  for (int index = 0, count = std::ssize(request.ragged); index < count; ++index) {
    int values = request.outputAfterDense(index), splits = values + count;
    FeatureRows rows = rowsOf(batch, request.ragged[index], call.outputType(values));
    call.setOutput(values, rows.values());
    call.setOutput(splits, integerVector(call.outputType(splits), rows.splits()));
  }
}

/// One feature list of all the examples, with a row for each step.
struct Steps {
  Steps(const ExampleBatch& batch, std::string_view key, DType dtype, bool mayBeMissing) : rows(key, dtype) {
    for (int64_t example = 0; example < batch.size(); ++example) {
      std::optional<std::string_view> list = batch.find(key, example);
      require(list || mayBeMissing, "Feature list '", key, "' is required but could not be found. ",
              "Did you mean to include it in feature_list_dense_missing_assumed_empty?");
      for (std::string_view feature : stepsOf(list.value_or("")))
        rows.add(feature);
      most = std::max(most, lengths.emplace_back(rows.rowCount() - firstRows.back()));
      firstRows.push_back(rows.rowCount());
    }
  }

  FeatureRows rows;
  std::vector<int64_t> firstRows{0}, lengths;
  int64_t most = 0;
};

void parseFeatureLists(KernelCall& call, const Request& request, const std::vector<bool>& mayBeMissing) {
  ExampleBatch batch = request.read(call.input(0), ExampleBatch::Part::FeatureLists);
  const Shape& outer = call.input(0).shape();
  for (int index = 0; index < std::ssize(request.sparse); ++index) {
    Steps steps(batch, request.sparse[index], call.outputType(request.sparseOutput(1, index)), true);
    setSparse(call, request, index, steps.rows, {batch.size(), steps.most}, [&](int64_t row) {
      auto first = std::ranges::upper_bound(steps.firstRows, row) - 1;
      return Shape{first - steps.firstRows.begin(), row - *first};
    });
  }
  int denseCount = std::ssize(request.dense);
  for (int index = 0; index < denseCount; ++index) {
    const Shape& item = request.denseShapes[index];
    DType dtype = call.outputType(request.denseOutput(index));
    require(item.isFull(), "The feature list '", request.dense[index], "' has the partial shape ", item);
    Steps steps(batch, request.dense[index], dtype, mayBeMissing[index]);
    for (int64_t row = 0; row < steps.rows.rowCount(); ++row)
      require(steps.rows.lengthOf(row) == item.size(), "Key: ", request.dense[index],
              ". Number of values != expected. Values size: ", steps.rows.lengthOf(row),
              " but output shape: ", item);
    std::vector<int64_t> splits;
    for (int64_t row : steps.firstRows)
      splits.push_back(steps.rows.splits()[row]);
    call.setOutput(request.denseOutput(index),
                   padded(steps.rows.values(), splits, outer, steps.most, item, Tensor::zeros(dtype, {})));
    call.setOutput(request.outputAfterDense(index), Tensor::ofIntegers(DType::Int64, outer, steps.lengths));
  }
  for (int index = 0, count = std::ssize(request.ragged); index < count; ++index) {
    int values = request.outputAfterDense(denseCount + index);
    Steps steps(batch, request.ragged[index], call.outputType(values), true);
    call.setOutput(values, steps.rows.values());
    call.setOutput(values + count, integerVector(call.outputType(values + count), steps.firstRows));
    call.setOutput(values + 2 * count,
                   integerVector(call.outputType(values + 2 * count), steps.rows.splits()));
  }
}

Request withDenseShapes(const KernelCall& call, std::string_view attribute) {
  return {.denseShapes = call.attributes().list<Shape>(attribute),
          .isOfSequences = attribute != "dense_shapes"};
}

void parseExample(KernelCall& call) {
  requireRank(call.input(0), 1, "serialized");
  Request request = withDenseShapes(call, "dense_shapes");
  int next = 2;
  for (int64_t count = call.attribute<int64_t>("Nsparse"); count > 0; --count)
    request.sparse.push_back(scalarTextIn(call.input(next++), "A sparse key"));
  for (int64_t count = call.attribute<int64_t>("Ndense"); count > 0; --count)
    request.dense.push_back(scalarTextIn(call.input(next++), "A dense key"));
  parseFeatures(call, request);
}

void parseExampleV2(KernelCall& call) {
  Request request = withDenseShapes(call, "dense_shapes");
  request.sparse = keysIn(call.input(2), lengthOf(call, "sparse_types"));
  request.dense = keysIn(call.input(3), lengthOf(call, "Tdense"));
  request.ragged = keysIn(call.input(4), lengthOf(call, "ragged_value_types"));
  parseFeatures(call, request);
}

void parseSingleExample(KernelCall& call) {
  requireRank(call.input(0), 0, "serialized");
  Request request = withDenseShapes(call, "dense_shapes");
  request.sparse = keysOfAttribute(call, "sparse_keys", lengthOf(call, "sparse_types"));
  request.dense = keysOfAttribute(call, "dense_keys", lengthOf(call, "Tdense"));
  parseFeatures(call, request);
}

void parseSequenceExample(KernelCall& call) {
  requireRank(call.input(0), 1, "serialized");
  Request context = withDenseShapes(call, "context_dense_shapes"),
          lists = withDenseShapes(call, "feature_list_dense_shapes");
  context.sparse = keysOfAttribute(call, "context_sparse_keys", lengthOf(call, "context_sparse_types"));
  context.dense = keysOfAttribute(call, "context_dense_keys", lengthOf(call, "Tcontext_dense"));
  lists.sparse =
      keysOfAttribute(call, "feature_list_sparse_keys", lengthOf(call, "feature_list_sparse_types"));
  lists.dense = keysOfAttribute(call, "feature_list_dense_keys", lengthOf(call, "feature_list_dense_types"));
  lists.firstOutput = context.outputAfterDense(0);
  auto optional = call.attributes().list<std::string>("feature_list_dense_missing_assumed_empty");
  std::vector<bool> mayBeMissing;
  for (std::string_view key : lists.dense)
    mayBeMissing.push_back(std::ranges::count(optional, key) > 0);
  parseFeatures(call, context);
  parseFeatureLists(call, lists, mayBeMissing);
}

void parseSequenceExampleV2(KernelCall& call) {
  Request context = withDenseShapes(call, "context_dense_shapes"),
          lists = withDenseShapes(call, "feature_list_dense_shapes");
  context.sparse = keysIn(call.input(2), lengthOf(call, "context_sparse_types"));
  context.dense = keysIn(call.input(3), lengthOf(call, "Tcontext_dense"));
  context.ragged = keysIn(call.input(4), lengthOf(call, "context_ragged_value_types"));
  lists.sparse = keysIn(call.input(5), lengthOf(call, "feature_list_sparse_types"));
  lists.dense = keysIn(call.input(6), lengthOf(call, "feature_list_dense_types"));
  lists.ragged = keysIn(call.input(7), lengthOf(call, "feature_list_ragged_value_types"));
  lists.firstOutput = context.outputAfterDense(2 * std::ssize(context.ragged));
  requireType(call.input(8), DType::Bool, "feature_list_dense_missing_assumed_empty");
  std::span mayBeMissing = call.input(8).elements<bool>();
  require(mayBeMissing.size() == lists.dense.size(), "Expected ", lists.dense.size(),
          " of feature_list_dense_missing_assumed_empty, but got ", mayBeMissing.size());
  parseFeatures(call, context);
  parseFeatureLists(call, lists, {mayBeMissing.begin(), mayBeMissing.end()});
}

} // namespace

KernelTable exampleKernels() {
  static constexpr Kernel kTable[] = {{"ParseExample", parseExample},
                                      {"ParseExampleV2", parseExampleV2},
                                      {"ParseSingleExample", parseSingleExample},
                                      {"ParseSequenceExample", parseSequenceExample},
                                      {"ParseSequenceExampleV2", parseSequenceExampleV2}};
  return kTable;
}

} // namespace tensorspool::runtime
