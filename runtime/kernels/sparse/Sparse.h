// A sparse tensor is a matrix of indices, a vector of values and a shape.
#pragma once

#include "common/Copy.h"
#include "common/Inputs.h"

#include <numeric>

namespace tensorspool::runtime {

using SparseIndex = std::span<const int64_t>;

inline std::strong_ordering compareIndices(SparseIndex a, SparseIndex b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
}

struct Sparse {
  Sparse(const Tensor& indexMatrix, const Tensor& valueVector, const Tensor& shapeVector)
      : indices(indexMatrix), values(valueVector), shape(vectorIn(shapeVector, "The dense shape")) {
    requireRank(indices, 2, "The indices");
    requireType(indices, DType::Int64, "The indices");
    requireRank(values, 1, "The values");
    require(indices.dim(0) == values.dim(0) && indices.dim(1) == shape.rank(), "Indices of shape ",
            indices.shape(), " do not match ", values.dim(0), " values and the dense shape ", shape);
  }
  Sparse(const KernelCall& call, int first)
      : Sparse(call.input(first), call.input(first + 1), call.input(first + 2)) {}

  int64_t size() const { return values.size(); }
  SparseIndex index(int64_t entry) const {
    return {indices.data<int64_t>() + entry * shape.rank(), static_cast<size_t>(shape.rank())};
  }
  /// The entries in the order of their indices.
  std::vector<int64_t> sortedEntries() const {
    std::vector<int64_t> order(size());
    std::iota(order.begin(), order.end(), 0);
    auto before = [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(index(a), index(b));
    };
    if (!std::ranges::is_sorted(order, before))
      std::ranges::sort(order, before);
    return order;
  }
  /// The entries of each row, in their order.
  std::vector<std::vector<int64_t>> entriesByRow() const {
    require(shape.rank() > 0 && shape[0] >= 0, "The dense shape must have a number of rows, but is ", shape);
    std::vector<std::vector<int64_t>> rows(shape[0]);
    for (int64_t entry = 0; entry < size(); ++entry) {
      require(isIndexInto(index(entry)[0], shape[0]), "indices(", entry, ", 0) is invalid: ", index(entry)[0],
              " >= ", shape[0]);
      rows[index(entry)[0]].push_back(entry);
    }
    return rows;
  }

  Tensor indices, values;
  Shape shape;
};

/// Collects entries. The tensors that their values come from must outlive it.
class SparseBuilder {
public:
  void add(const Shape& index, const Tensor& values, int64_t entry) {
    indices_.insert(indices_.end(), index.begin(), index.end());
    values_.push_back(addressOf(values, entry));
  }
  int64_t size() const { return std::ssize(values_); }
  Tensor indices(int rank) const { return Tensor::ofIntegers(DType::Int64, {size(), rank}, indices_); }
  Tensor values(DType dtype) const {
    Tensor result(dtype, {size()});
    RowCopy copy(dtype, 1);
    for (int64_t entry = 0; entry < size(); ++entry)
      copy(result.data(), entry, values_[entry], 0);
    return result;
  }
  void setOutputs(KernelCall& call, DType dtype, int rank) const {
    call.setOutput(0, indices(rank));
    call.setOutput(1, values(dtype));
  }

private:
  std::vector<int64_t> indices_;
  std::vector<const std::byte*> values_;
};

} // namespace tensorspool::runtime
