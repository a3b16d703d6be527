// Ops that find or convert indices.
#include "Families.h"
#include "common/Copy.h"
#include "common/Dispatch.h"
#include "common/Inputs.h"

#include <unordered_set>

namespace tensorspool::runtime {
namespace {

/// One flag for each element that is not zero.
Tensor nonZeroFlags(const Tensor& input) {
  Tensor flags(DType::Bool, input.shape());
  dispatch<kNumbers | kHalves>(input.dtype(), [&]<class T>() {
    for (int64_t index = 0, count = input.size(); index < count; ++index)
      flags.data<bool>()[index] = input.data<T>()[index] != T(0);
  });
  return flags;
}

void where(KernelCall& call) {
  const Tensor& input = call.input(0);
  require(input.rank() > 0, "WhereOp : Unhandled input dimensions: 0");
  Tensor converted = input.dtype() == DType::Bool ? Tensor() : nonZeroFlags(input);
  std::span<bool> flags = (converted.hasValue() ? converted : input).elements<bool>();
  int rank = input.rank();
  Tensor& result = call.setOutput(0, Tensor(DType::Int64, {std::ranges::count(flags, true), rank}));
  auto* next = result.data<int64_t>();
  int64_t position[kMaxRank] = {};
  for (bool flag : flags) {
    for (int axis = 0; flag && axis < rank; ++axis)
      *next++ = position[axis];
    for (int axis = rank - 1; axis >= 0 && ++position[axis] == input.dim(axis); --axis)
      position[axis] = 0;
  }
}

void unravelIndex(KernelCall& call) {
  const Tensor& flat = call.input(0);
  require(flat.rank() <= 1, "The indices can only be scalar or vector, got ", flat.shape());
  require(flat.size() > 0, "received empty tensor indices: ", flat.shape());
  Shape dims = shapeIn(call.input(1), "dims");
  require(dims.size() > 0, "Input dims cannot contain a dim of zero");
  Integers indices(flat);
  std::vector<int64_t> coordinates(dims.rank() * indices.size());
  for (int64_t at = 0; at < indices.size(); ++at) {
    int64_t rest = indices[at];
    require(rest < dims.size(), "index is out of bound as with dims");
    for (int axis = dims.rank() - 1; axis >= 0; rest /= dims[axis--])
      coordinates[axis * indices.size() + at] = rest % dims[axis];
  }
  call.setOutput(
      0, Tensor::ofIntegers(call.outputType(0), Shape{dims.rank()}.append(flat.shape()), coordinates));
}

/// The bytes by which equal elements are known; nothing for NaN, which equals nothing.
std::optional<std::string_view> keyOf(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::String)
    return textAt(tensor, index);
  std::optional<std::string_view> key(std::in_place, reinterpret_cast<const char*>(addressOf(tensor, index)),
                                      sizeOf(tensor.dtype()));
  if (isFloating(tensor.dtype()))
    dispatch<kFloats | kHalves>(tensor.dtype(), [&]<class T>() {
      auto value = static_cast<double>(tensor.data<T>()[index]);
      if (std::isnan(value))
        key.reset();
      else if (value == 0)
        key = "";
    });
  return key;
}

void listDiff(KernelCall& call) {
  const Tensor &x = call.input(0), &y = call.input(1);
  requireRank(x, 1, "x");
  requireRank(y, 1, "y");
  requireType(y, x.dtype(), "y");
  std::unordered_set<std::string_view> removed;
  for (int64_t index = 0; index < y.size(); ++index)
    if (auto key = keyOf(y, index))
      removed.insert(*key);
  std::vector<int64_t> kept;
  for (int64_t index = 0; index < x.size(); ++index)
    if (auto key = keyOf(x, index); !key || !removed.contains(*key))
      kept.push_back(index);
  Tensor& values = call.setOutput(0, Tensor(x.dtype(), {std::ssize(kept)}));
  RowCopy copy(x.dtype(), 1);
  for (int64_t at = 0; at < std::ssize(kept); ++at)
    copy(values.data(), at, x.data(), kept[at]);
  call.setOutput(1, integerVector(call.outputType(1), kept));
}

void toBool(KernelCall& call) {
  const Tensor& input = call.input(0);
  call.setOutput(0, boolScalar(input.rank() > 0                 ? input.size() > 0
                               : input.dtype() == DType::String ? !textAt(input).empty()
                               : input.dtype() == DType::Bool   ? *input.data<bool>()
                                                                : *nonZeroFlags(input).data<bool>()));
}

} // namespace

KernelTable indexKernels() {
  constexpr TypeSet comparable = kReals | kHalves | kBool | typeSet(DType::String);
  static constexpr Kernel kTable[] = {
      {"Where", where},
      {"UnravelIndex", unravelIndex},
      {"ListDiff", listDiff, acceptsTypes<comparable>},
      {"ToBool", toBool, acceptsTypes<comparable | kComplexes>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
