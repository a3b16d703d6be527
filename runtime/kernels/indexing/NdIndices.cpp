#include "NdIndices.h"

#include "common/Compute.h"

namespace tensorspool::runtime {
namespace {

/// False if a tuple is out of range.
template <int Depth, class Unsigned>
bool rowsOf(const Shape& target, const Unsigned* __restrict tuples, int64_t count, int64_t* __restrict rows) {
  std::array<uint32_t, Depth> dims;
  std::copy_n(target.begin(), Depth, dims.begin());
  return vectorised<float>([=] {
    uint32_t outside = 0;
#pragma clang loop interleave_count(1)
    for (int64_t at = 0; at < count; ++at) {
      uint32_t row = 0;
      for (int axis = 0; axis < Depth; ++axis) {
        outside |= tuples[at * Depth + axis] >= dims[axis];
        row = row * dims[axis] + static_cast<uint32_t>(tuples[at * Depth + axis]);
      }
      rows[at] = row;
    }
    return outside == 0;
  });
}

} // namespace

bool NdIndices::findRows(int64_t first, std::span<int64_t> rows) const {
  auto among = [&]<class Unsigned>(const Unsigned* tuples) {
    static constexpr std::array kByDepth = {rowsOf<1, Unsigned>, rowsOf<2, Unsigned>, rowsOf<3, Unsigned>,
                                            rowsOf<4, Unsigned>};
    return isIndexInto(depth_ - 1, kByDepth.size()) &&
           kByDepth[depth_ - 1](target_, tuples + first * depth_, rows.size(), rows.data());
  };
  if (target_.size() == 0 || target_.size() > INT32_MAX)
    return false;
  return tensor_.dtype() == DType::Int32 ? among(tensor_.data<uint32_t>())
                                         : tensor_.dtype() == DType::Int64 && among(tensor_.data<uint64_t>());
}

} // namespace tensorspool::runtime
