#pragma once

#include "common/Compute.h"

namespace tensorspool::runtime {

/// Tuples of indices into the leading axes of a tensor, each of which names a row of the remaining ones.
class NdIndices {
public:
  /// `positions` is the shape of `indices` without its axis of tuples, if it has one.
  NdIndices(const Tensor& indices, const Shape& positions, const Shape& target)
      : tensor_(indices), values_(indices), positions_(positions), target_(target), size_(positions.size()),
        depth_(indices.rank() > positions.rank() ? indices.dim(positions.rank()) : 1) {
    require(depth_ <= target.rank(), "index innermost dimension length must be <= params rank; saw: ", depth_,
            " vs. ", target.rank());
  }

  int64_t size() const { return size_; }
  int64_t depth() const { return depth_; }
  Shape rowShape() const { return target_.from(depth_); }

  /// -1 for a tuple that is out of range.
  int64_t row(int64_t at) const {
    int64_t row = 0;
    for (int axis = 0; axis < depth_; ++axis) {
      int64_t index = values_[at * depth_ + axis];
      if (!isIndexInto(index, target_[axis]))
        return -1;
      row = row * target_[axis] + index;
    }
    return row;
  }

  /// row() for `count` tuples, several at a time. False if it cannot vouch for all of them.
  bool rows(int64_t first, int64_t count, int64_t* rows) const {
    auto withDepth = [&]<class T>(const T* tuples) {
      return depth_ == 1   ? rowsOf<1>(tuples, count, rows)
             : depth_ == 2 ? rowsOf<2>(tuples, count, rows)
             : depth_ == 3 ? rowsOf<3>(tuples, count, rows)
                           : depth_ == 4 && rowsOf<4>(tuples, count, rows);
    };
    return target_.size() > 0 && target_.size() <= INT32_MAX &&
           (tensor_.dtype() == DType::Int32
                ? withDepth(tensor_.data<uint32_t>() + first * depth_)
                : tensor_.dtype() == DType::Int64 && withDepth(tensor_.data<uint64_t>() + first * depth_));
  }

  [[noreturn]] void failAt(int64_t at) const {
    std::string tuple;
    for (int axis = 0; axis < depth_; ++axis)
      tuple += (axis ? ", " : "") + std::to_string(values_[at * depth_ + axis]);
    fail(Code::InvalidArgument, "indices", positionIn(positions_, at), " = [", tuple,
         "] does not index into shape ", target_);
  }

private:
  /// False if a tuple is out of range. The target has fewer than 2^31 elements, and is not empty.
  template <int Depth, class Unsigned>
  bool rowsOf(const Unsigned* __restrict tuples, int64_t count, int64_t* __restrict rows) const {
    std::array<uint32_t, Depth> dims;
    std::copy_n(target_.begin(), Depth, dims.begin());
    return vectorised<float>([=] {
      uint32_t outside = 0;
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

  const Tensor& tensor_;
  Integers values_;
  Shape positions_, target_;
  int64_t size_, depth_;
};

inline bool ignoresBadIndices(const KernelCall& call) {
  const auto* policy = call.attributes().find<std::string>("bad_indices_policy");
  return policy && *policy == "IGNORE";
}

} // namespace tensorspool::runtime
