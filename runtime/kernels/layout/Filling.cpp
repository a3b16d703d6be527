// Ops that make a tensor from a rule.
#include "Families.h"
#include "common/Copy.h"
#include "common/Dispatch.h"
#include "common/Inputs.h"
#include "elementwise/Arithmetic.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

void requireLegacyScalar(const Tensor& tensor, std::string_view name) {
  require(tensor.rank() <= 1 && tensor.size() == 1, name, " must be a scalar, not shape ", tensor.shape());
}

void fill(KernelCall& call) {
  const Tensor& dims = call.input(0);
  requireLegacyScalar(call.input(1), "value");
  call.setOutput(0, filled(dims.rank() == 0 ? Shape{dims.integer()} : shapeIn(dims, "dims"), call.input(1)));
}

void empty(KernelCall& call) { call.setOutput(0, Tensor::zeros(call.outputType(0), shapeIn(call.input(0)))); }

void onesLike(KernelCall& call) {
  call.setOutput(0, filled(call.input(0).shape(), convert(boolScalar(true), call.input(0).dtype())));
}

template <class T>
int64_t lengthOfRange(T start, T limit, T delta) {
  require(delta != 0, "Requires delta != 0: ", +delta);
  if (delta > 0)
    require(start <= limit, "Requires start <= limit when delta > 0: ", +start, "/", +limit);
  else
    require(start >= limit, "Requires start >= limit when delta < 0: ", +start, "/", +limit);
  if constexpr (std::is_integral_v<T>) {
    auto distance = delta > 0 ? uint64_t(limit) - uint64_t(start) : uint64_t(start) - uint64_t(limit);
    auto step = delta > 0 ? uint64_t(delta) : -uint64_t(delta);
    uint64_t length = distance / step + (distance % step != 0);
    require(length <= INT64_MAX, "Requires ((limit - start) / delta) <= ", INT64_MAX);
    return length;
  } else {
    T length = std::ceil(std::abs((limit - start) / delta));
    require(length < 0x1p63, "Requires ((limit - start) / delta) <= ", INT64_MAX);
    return static_cast<int64_t>(length);
  }
}

constexpr TypeSet kRangeTypes = kFloats | kIndices;

void range(KernelCall& call) {
  const char* names[] = {"start", "limit", "delta"};
  for (int index = 0; index < 3; ++index) {
    requireLegacyScalar(call.input(index), names[index]);
    requireType(call.input(index), call.outputType(0), names[index]);
  }
  dispatch<kRangeTypes>(call.outputType(0), [&]<class T>() {
    T start = *call.input(0).data<T>(), delta = *call.input(2).data<T>();
    int64_t length = lengthOfRange(start, *call.input(1).data<T>(), delta);
    T* values = call.output(0, {length}).data<T>();
    for (int64_t index = 0; index < length; ++index)
      values[index] = start + static_cast<T>(index) * delta;
  });
}

bool acceptsRange(const Attributes& attributes) {
  return contains(kRangeTypes, attributes.getOr("Tidx", DType::Int32));
}

void linSpace(KernelCall& call) {
  for (int index = 0; index < 2; ++index) {
    requireRank(call.input(index), 0, "Each of start and stop");
    requireType(call.input(index), call.outputType(0), "Each of start and stop");
  }
  int64_t count = scalarIn(call.input(2), "num");
  require(count > 0, "Requires num > 0: ", count);
  dispatch<kFloats>(call.outputType(0), [&]<class T>() {
    T start = *call.input(0).data<T>(), stop = *call.input(1).data<T>();
    T* values = call.output(0, {count}).data<T>();
    T step = (stop - start) / static_cast<T>(count - 1);
    for (int64_t index = 1; index < count - 1; ++index)
      values[index] = start + step * static_cast<T>(index);
    values[count - 1] = stop;
    values[0] = start;
  });
}

void oneHot(KernelCall& call) {
  const Shape& given = call.input(0).shape();
  int64_t axis = call.attribute<int64_t>("axis");
  require(axis >= -1 && axis <= given.rank(), "Expected axis to be -1 or between [0, ", given.rank() + 1,
          ").  But received: ", axis);
  if (axis == -1)
    axis = given.rank();
  int64_t depth = scalarIn(call.input(1), "depth");
  const Tensor &on = call.input(2), &off = call.input(3);
  requireRank(on, 0, "on_value");
  requireRank(off, 0, "off_value");
  requireType(on, off.dtype(), "on_value");
  require(depth >= 0, "depth must be non-negative, but got: ", depth);
  Tensor& result =
      call.setOutput(0, filled(given.slice(0, axis).append(depth).append(given.from(axis)), off));
  Integers indices(call.input(0));
  RowCopy copy(on.dtype(), 1);
  int64_t inner = sizeFromAxis(given, axis);
  for (int64_t first = 0; first < indices.size(); first += inner)
    for (int64_t column = 0; column < inner; ++column)
      if (int64_t hot = indices[first + column]; isIndexInto(hot, depth))
        copy(result.data(), first * depth + hot * inner + column, on.data(), 0);
}

} // namespace

KernelTable fillingKernels() {
  static constexpr Kernel kTable[] = {
      {"Fill", fill},
      {"Empty", empty},
      {"OnesLike", onesLike, acceptsTypes<kNumbers | kHalves | kBool>},
      {"Range", range, acceptsRange},
      {"LinSpace", linSpace, acceptsTypes<kFloats>},
      {"OneHot", oneHot},
  };
  return kTable;
}

} // namespace tensorspool::runtime
