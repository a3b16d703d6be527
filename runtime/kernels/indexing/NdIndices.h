#pragma once

#include "common/Inputs.h"

namespace tensorspool::runtime {

/// Tuples of indices into the leading axes of a tensor, each of which names a row of the remaining ones.
class NdIndices {
public:
  /// `positions` is the shape of `indices` without its axis of tuples, if it has one.
  NdIndices(const Tensor& indices, const Shape& positions, const Shape& target)
      : values_(indices), positions_(positions), target_(target), size_(positions.size()),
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

  [[noreturn]] void failAt(int64_t at) const {
    std::string tuple;
    for (int axis = 0; axis < depth_; ++axis)
      tuple += (axis ? ", " : "") + std::to_string(values_[at * depth_ + axis]);
    fail(Code::InvalidArgument, "indices", positionIn(positions_, at), " = [", tuple,
         "] does not index into shape ", target_);
  }

private:
  Integers values_;
  Shape positions_, target_;
  int64_t size_, depth_;
};

inline bool ignoresBadIndices(const KernelCall& call) {
  const auto* policy = call.attributes().find<std::string>("bad_indices_policy");
  return policy && *policy == "IGNORE";
}

} // namespace tensorspool::runtime
