// Ops that put strings together.
#include "Broadcast.h"
#include "Texts.h"
#include "tensorspool/runtime/KernelTables.h"

namespace tensorspool::runtime {

KernelTable binaryMathKernels();

namespace {

/// Of `piece(0)` to `piece(count - 1)`.
template <class Piece>
std::string joined(int64_t count, std::string_view separator, const Piece& piece) {
  size_t size = 0;
  for (int64_t index = 0; index < count; ++index)
    size += piece(index).size() + (index > 0 ? separator.size() : 0);
  std::string text;
  text.reserve(size);
  for (int64_t index = 0; index < count; ++index)
    text.append(index > 0 ? separator : "").append(piece(index));
  return text;
}

void join(KernelCall& call) {
  Shape shape;
  for (int index = 0; index < call.inputCount(); ++index) {
    const Shape& own = call.input(index).shape();
    require(own.rank() == 0 || shape.rank() == 0 || own == shape, "Input shapes do not match: ", shape,
            " vs. ", own);
    shape = own.rank() == 0 ? shape : own;
  }
  const auto& separator = call.attribute<std::string>("separator");
  const Tensor& result = call.output(0, shape);
  for (int64_t element = 0, count = result.size(); element < count; ++element)
    setText(result, element, joined(call.inputCount(), separator, [&](int index) {
              return Texts(call.input(index))[call.input(index).rank() == 0 ? 0 : element];
            }));
}

const Kernel& numericAdd() {
  static const Kernel& kernel = kernelIn(binaryMathKernels(), "AddV2");
  return kernel;
}

/// Add is AddV2, and also joins strings.
void add(KernelCall& call) {
  if (call.input(0).dtype() != DType::String)
    return numericAdd().run(call);
  Shape shape = commonShape(call.input(0).shape(), call.input(1).shape());
  Tensor left = stretched(call.input(0), shape), right = stretched(call.input(1), shape);
  std::array sides{Texts(left), Texts(right)};
  const Tensor& result = call.output(0, shape);
  for (int64_t index = 0; index < sides[0].size(); ++index)
    setText(result, index, joined(2, "", [&](int side) { return sides[side][index]; }));
}

bool acceptsAdd(const Attributes& attributes) {
  return attributes.getOr("T", DType::Float32) == DType::String || numericAdd().accepts(attributes);
}

void reduceJoin(KernelCall& call) {
  const Tensor& input = call.input(0);
  std::vector<int64_t> axes = call.input(1).integers();
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (*axis < -input.rank() || *axis >= input.rank())
      fail(Code::OutOfRange, "Invalid reduction dimension ", *axis, " for input with ", input.rank(),
           " dimension(s)");
    *axis = axisWithin(*axis, input.rank());
    require(std::find(axes.begin(), axis, *axis) == axis, "Duplicate reduction dimension ", *axis);
  }
  Shape order, shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    bool stays = std::ranges::count(axes, axis) == 0;
    if (stays)
      order.append(axis);
    if (stays || call.attribute<bool>("keep_dims"))
      shape.append(stays ? input.dim(axis) : 1);
  }
  // The axis that is named first runs fastest.
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
    order.append(*axis);
  Tensor rows = std::ranges::is_sorted(order) ? input : transposed(input, order);
  Texts texts(rows);
  const auto& separator = call.attribute<std::string>("separator");
  const Tensor& result = call.output(0, shape);
  for (int64_t row = 0, count = result.size(); row < count; ++row)
    setText(result, row, joined(texts.size() / count, separator, [&](int64_t index) {
              return texts[row * (texts.size() / count) + index];
            }));
}

void joinSegments(KernelCall& call) {
  const Tensor &input = call.input(0), &segmentIds = call.input(1);
  int64_t count = scalarIn(call.input(2), "num_segments");
  require(count >= 0, "Number of segments must be non-negative but got ", count);
  require(segmentIds.rank() > 0 && segmentIds.rank() <= input.rank() &&
              input.shape().slice(0, segmentIds.rank()) == segmentIds.shape(),
          "The shape of segment_ids, ", segmentIds.shape(), ", is not a prefix of the input's, ",
          input.shape());
  const Tensor& result = call.output(0, Shape{count}.append(input.shape().from(segmentIds.rank())));
  int64_t width = sizeFromAxis(input.shape(), segmentIds.rank());
  const auto& separator = call.attribute<std::string>("separator");
  Texts texts(input);
  Integers ids(segmentIds);
  std::vector<std::string> sums(result.size());
  for (int64_t row = 0; row < ids.size(); ++row) {
    if (!isIndexInto(ids[row], count))
      failIndex("segment_ids", segmentIds.shape(), row, ids[row], count);
    for (int64_t column = 0; column < width; ++column) {
      std::string& sum = sums[ids[row] * width + column];
      sum.append(sum.empty() ? std::string_view() : separator).append(texts[row * width + column]);
    }
  }
  for (int64_t index = 0; index < std::ssize(sums); ++index)
    setText(result, index, std::move(sums[index]));
}

void ngrams(KernelCall& call) {
  requireRank(call.input(0), 1, "data");
  Texts words(call.input(0));
  std::vector<int64_t> splits = rowSplitsIn(call.input(1), words.size()),
                       widths = call.attributes().list<int64_t>("ngram_widths");
  std::string_view separator = call.attribute<std::string>("separator"),
                   left = call.attribute<std::string>("left_pad"),
                   right = call.attribute<std::string>("right_pad");
  int64_t padding = call.attribute<int64_t>("pad_width");
  bool preservesShort = call.attribute<bool>("preserve_short_sequences");

  std::vector<std::string> grams;
  std::vector<int64_t> gramSplits{0};
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    int64_t length = splits[row + 1] - splits[row];
    auto addGrams = [&](int64_t width) {
      require(width > 0 && width <= INT32_MAX, "ngram_widths must contain positive values");
      int64_t pad = padding < 0 ? width - 1 : std::min(padding, width - 1);
      for (int64_t first = -pad; first + width <= length + pad; ++first)
        grams.push_back(joined(width, separator, [&](int64_t index) {
          int64_t at = first + index;
          return at < 0 ? left : at >= length ? right : words[splits[row] + at];
        }));
    };
    if (words.size() > 0)
      std::ranges::for_each(widths, addGrams);
    if (preservesShort && length > 0 && std::ssize(grams) == gramSplits.back()) {
      require(padding >= 0, "Pad width should be >= 0 when preserve_short_sequences is True");
      addGrams(length + 2 * padding);
    }
    gramSplits.push_back(std::ssize(grams));
  }
  call.setOutput(0, textVector(grams));
  call.setOutput(1, integerVector(call.outputType(1), gramSplits));
}

} // namespace

KernelTable addKernels() {
  static constexpr Kernel kTable[] = {{"Add", add, acceptsAdd}};
  return kTable;
}

KernelTable stringJoiningKernels() {
  static constexpr Kernel kTable[] = {{"StringJoin", join},
                                      {"ReduceJoin", reduceJoin},
                                      {"UnsortedSegmentJoin", joinSegments},
                                      {"StringNGrams", ngrams}};
  return kTable;
}

} // namespace tensorspool::runtime
