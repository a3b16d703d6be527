// Distinct values, and how often each occurs.
#include "common/Compute.h"
#include "common/Copy.h"
#include "elementwise/Arithmetic.h"

#include <cmath>
#include <unordered_map>

namespace tensorspool::runtime {
namespace {

/// Bytes that are the same for two runs of elements just where those are equal. A run with NaN has none.
std::optional<std::string> keyOf(const Tensor& tensor, int64_t first, int64_t count) {
  std::string key;
  bool hasNan = false;
  auto append = [&](auto value) { key.append(reinterpret_cast<const char*>(&value), sizeof value); };
  if (tensor.dtype() == DType::String) {
    for (int64_t index = first; index < first + count; ++index) {
      std::string_view text = textAt(tensor, index);
      append(text.size());
      key += text;
    }
    return key;
  }
  dispatch<kWideReals | kBool>(tensor.dtype(), [&]<class T>() {
    for (T value : std::span(tensor.data<T>() + first, count)) {
      hasNan |= std::isnan(value);
      append(value == 0 ? T(0) : value);
    }
  });
  return hasNan ? std::nullopt : std::optional(key);
}

/// The slices of a tensor at these positions of an axis.
Tensor slicesAt(const Tensor& tensor, int axis, const std::vector<int64_t>& positions) {
  Shape shape = tensor.shape();
  shape[axis] = std::ssize(positions);
  Tensor result(tensor.dtype(), shape);
  RowCopy copy(tensor.dtype(), sizeFromAxis(shape, axis + 1));
  for (int64_t outer = 0, count = result.size() ? sizeOfAxes(shape, 0, axis) : 0, row = 0; outer < count;
       ++outer)
    for (int64_t position : positions)
      copy(result.data(), row++, tensor.data(), outer * tensor.dim(axis) + position);
  return result;
}

void unique(KernelCall& call) {
  const Tensor& input = call.input(0);
  Shape axes = call.inputCount() > 1 ? vectorIn(call.input(1), "axis") : Shape();
  require(axes.rank() <= 1, "axis does not support input tensors larger than 1 elements");
  require(axes.rank() == 1 || input.rank() == 1, "unique expects a 1D vector.");
  int axis = axes.rank() == 1 ? axisWithin(axes[0], input.rank()) : 0;
  Shape order{axis};
  for (int other = 0; other < input.rank(); ++other)
    if (other != axis)
      order.append(other);
  Tensor rows = axis == 0 ? input : transposed(input, order);
  int64_t width = sizeFromAxis(rows.shape(), 1);

  std::unordered_map<std::string, int64_t> seen;
  std::vector<int64_t> firsts, ids, counts;
  for (int64_t row = 0; row < rows.dim(0); ++row) {
    std::optional<std::string> key = keyOf(rows, row * width, width);
    int64_t fresh = std::ssize(firsts),
            id = key ? seen.try_emplace(std::move(*key), fresh).first->second : fresh;
    if (id == fresh) {
      firsts.push_back(row);
      counts.push_back(0);
    }
    ids.push_back(id);
    ++counts[id];
  }
  call.setOutput(0, slicesAt(input, axis, firsts));
  call.setOutput(1, integerVector(call.outputType(1), ids));
  if (call.outputCount() > 2)
    call.setOutput(2, integerVector(call.outputType(2), counts));
}

/// DenseBincount counts each row of a matrix apart.
template <bool Dense>
void bincount(KernelCall& call) {
  const Tensor &input = call.input(0), &weights = call.input(2);
  int64_t size = scalarIn(call.input(1), "size");
  require(size >= 0, "size (", size, ") must be non-negative");
  require(!Dense || input.rank() <= 2, "Shape must be at most rank 2 but is rank ", input.rank());
  bool weighted = weights.size() > 0, byRow = Dense && input.rank() == 2;
  require(!weighted || weights.shape() == input.shape(),
          "`weights` must be the same shape as `arr` or a length-0 ", "`Tensor`. Received ", weights.shape(),
          " and ", input.shape());
  bool binary = call.attributes().getOr("binary_output", false);
  Tensor& result =
      call.setOutput(0, Tensor::zeros(weights.dtype(), byRow ? Shape{input.dim(0), size} : Shape{size}));
  Integers values(input);
  dispatch<kWideNumbers>(weights.dtype(), [&]<class T>() {
    for (int64_t index = 0; index < values.size(); ++index) {
      require(values[index] >= 0, "Input arr must be non-negative!");
      if (values[index] < size) {
        T& bin = result.data<T>()[(byRow ? index / input.dim(1) * size : 0) + values[index]];
        bin = binary ? T(1) : bin + (weighted ? weights.data<T>()[index] : T(1));
      }
    }
  });
}

void histogramFixedWidth(KernelCall& call) {
  require(call.input(1).shape() == Shape{2}, "value_range should be a vector of 2 elements.");
  int64_t count = scalarIn(call.input(2), "nbins");
  require(count > 0, "nbins should be a positive number, but got '", count, "'");
  Tensor bins = Tensor::zeros(DType::Int64, {count});
  dispatch<kWideReals>(call.input(0).dtype(), [&]<class T>() {
    T low = numbers<T>(call.input(1))[0], high = numbers<T>(call.input(1))[1];
    require(low < high, "value_range should satisfy value_range[0] < value_range[1], but got '[", low, ", ",
            high, "]'");
    double step = static_cast<double>(high) / count - static_cast<double>(low) / count;
    for (T value : call.input(0).elements<T>()) {
      require(!std::isnan(value), "Histogram values must not contain NaN");
      double place = (static_cast<double>(std::max(value, low)) - static_cast<double>(low)) / step;
      ++bins.data<int64_t>()[place < count ? static_cast<int64_t>(place) : count - 1];
    }
  });
  call.setOutput(0, convert(std::move(bins), call.outputType(0)));
}

template <void (*Run)(KernelCall&)>
constexpr Kernel onKeys(std::string_view op) {
  return widening<kWideReals, Run>(op, acceptsTypes<kReals | kHalves | kBool | typeSet(DType::String)>);
}

} // namespace

KernelTable countingKernels() {
  static constexpr Kernel kTable[] = {
      onKeys<unique>("Unique"),
      onKeys<unique>("UniqueV2"),
      onKeys<unique>("UniqueWithCounts"),
      onKeys<unique>("UniqueWithCountsV2"),
      widening<kWideNumbers, bincount<false>>("Bincount"),
      widening<kWideNumbers, bincount<true>>("DenseBincount"),
      widening<kWideReals, histogramFixedWidth>("HistogramFixedWidth"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
