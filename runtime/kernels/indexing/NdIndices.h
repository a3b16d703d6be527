#pragma once

#include "common/Inputs.h"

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

  /// Covers the tuples [begin, end) in order, with calls of `good(first, rows)` for runs that are in range
  /// and of `bad(at)` for each other.
  template <class Good, class Bad>
  void forEachRun(int64_t begin, int64_t end, const Good& good, const Bad& bad) const {
    std::array<int64_t, 256> rows;
    for (; begin < end; begin += std::ssize(rows)) {
      std::span batch(rows.data(), std::min(std::ssize(rows), end - begin));
      if (findRows(begin, batch)) {
        good(begin, batch);
        continue;
      }
      for (int64_t at = begin; at < begin + std::ssize(batch); ++at)
        (rows[0] = row(at)) >= 0 ? good(at, batch.first(1)) : bad(at);
    }
  }

  [[noreturn]] void failAt(int64_t at) const {
    std::string tuple;
    for (int axis = 0; axis < depth_; ++axis)
      tuple += (axis ? ", " : "") + std::to_string(values_[at * depth_ + axis]);
    fail(Code::InvalidArgument, "indices", positionIn(positions_, at), " = [", tuple,
         "] does not index into shape ", target_);
  }

private:
  /// row() for many tuples at a time. False if it cannot vouch for all of them.
  bool findRows(int64_t first, std::span<int64_t> rows) const;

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
