#include "Windows.h"

namespace tensorspool::runtime {

Shape perAxisAttribute(const KernelCall& call, std::string_view name, int rank) {
  const auto* items = call.attributes().find<Attribute::List>(name);
  require(!items || std::ssize(*items) == rank, "The attribute '", name, "' must specify ", rank,
          " dimensions");
  Shape values;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t* value = items ? std::get_if<int64_t>(&(*items)[axis].value) : nullptr;
    values.append(value ? *value : 1);
  }
  return values;
}

Windows::Windows(const KernelCall& call, const Shape& input, const Shape& window, const Shape& strides,
                 const Shape& dilations) {
  int rank = window.rank() + 2;
  require(input.rank() == rank, "The input must be ", rank, "-dimensional: ", input);
  for (const Shape* steps : {&strides, &dilations}) {
    require(steps->rank() == rank, "Strides and dilations must specify ", rank, " dimensions");
    if ((*steps)[0] != 1 || (*steps)[rank - 1] != 1)
      fail(Code::Unimplemented, "Strides and dilations in the batch and depth dimensions are not supported.");
  }
  const auto& padding = call.attribute<std::string>("padding");
  Shape paddings = padding == "EXPLICIT" ? perAxisAttribute(call, "explicit_paddings", 2 * rank) : Shape();

  outputPixels_.append(input[0]);
  for (int index = 1; index < rank - 1; ++index) {
    Axis& axis = axes_[axes_.size() + 1 + index - rank];
    axis = {input[index], 0, window[index - 1], strides[index], dilations[index]};
    require(axis.window > 0 && axis.stride > 0 && axis.dilation > 0 && axis.stride <= INT32_MAX,
            "Window sizes, strides and dilations must be positive");
    int64_t extent = addDims(multiplyDims(axis.window - 1, axis.dilation), 1), padded = axis.input;
    if (padding == "SAME") {
      axis.output = (axis.input + axis.stride - 1) / axis.stride;
      axis.padding = std::max<int64_t>(0, (axis.output - 1) * axis.stride - axis.input + extent) / 2;
    } else {
      if (padding == "EXPLICIT") {
        axis.padding = paddings[2 * index];
        require(axis.padding >= 0 && paddings[2 * index + 1] >= 0,
                "All explicit paddings must be nonnegative");
        padded = addDims(padded, addDims(axis.padding, paddings[2 * index + 1]));
      }
      axis.output = (padded - extent + axis.stride) / axis.stride;
      require(axis.output >= 0, "Computed output size would be negative: ", axis.output,
              " [input_size: ", axis.input, ", effective_filter_size: ", extent, ", stride: ", axis.stride,
              "]");
    }
    outputPixels_.append(axis.output);
  }
}

Windows Windows::joined(int64_t count) const {
  Windows wider = *this;
  Axis& axis = wider.axes_[2];
  axis.window += (count - 1) * axis.stride;
  axis.stride *= count;
  axis.output = (axis.output + count - 1) / count;
  wider.outputPixels_[outputPixels_.rank() - 1] = axis.output;
  return wider;
}

Windows Windows::reversed() const {
  Windows back = *this;
  for (int index = 1, rank = outputPixels_.rank(); index < rank; ++index) {
    Axis& axis = back.axes_[axes_.size() + index - rank];
    std::swap(axis.input, axis.output);
    axis.padding = (axis.window - 1) * axis.dilation - axis.padding;
    back.outputPixels_[index] = axis.output;
  }
  return back;
}

bool Windows::arePixels() const {
  return std::ranges::all_of(axes_, [](const Axis& axis) {
    return axis.window == 1 && axis.stride == 1 && axis.input == axis.output;
  });
}

} // namespace tensorspool::runtime
