// How generated code holds a tensor. An op's inline form describes its result, and the result is computed
// when something needs its elements:
//
//     Registers   a small static tensor, as scalars and vectors in row-major order
//     Memory      an address and strides; slices, transposes and broadcasts change only these
//     Lazy        a recipe for any element, which fuses into the loop of whoever reads it
//     Boxed       just a runtime::Tensor in a slot: unknown rank, or a dtype that only kernels handle
#pragma once

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/runtime/Abi.h"

#include <llvm/IR/Constants.h>

namespace tensorspool::native {

using runtime::DType;
using Ir = llvm::Value*;
/// 64-bit integers, which are constants where they are known.
using Dims = llvm::SmallVector<Ir, 4>;

inline std::optional<int64_t> known(Ir value) {
  auto* constant = llvm::dyn_cast_if_present<llvm::ConstantInt>(value);
  return constant ? std::optional(constant->getSExtValue()) : std::nullopt;
}

/// One element, or a vector of neighbours along one axis.
struct Index {
  bool isVector() const { return axis >= 0; }
  /// The first lane alone.
  Index scalar() const { return {.at = at, .flat = flat}; }

  Dims at;
  int axis = -1;
  int lanes = 1;
  int64_t step = 1;     ///< From one lane's coordinate to the next.
  Ir active = nullptr;  ///< If set, only this many lanes exist, and it is at least 1.
  Ir uniform = nullptr; ///< If set and true, all lanes are the first: a broadcast that only the run knows of.
  bool flat = false;    ///< `at` is one row-major position. Only for an Array that isFlat.
};

/// A slot of the frame, or a block of its scratch memory.
using Cell = int64_t;

inline constexpr int64_t kPaddingBytes = 64;

struct Array {
  enum Kind { Registers, Memory, Lazy, Boxed };

  int rank() const { return ranked ? static_cast<int>(dims.size()) : -1; }
  /// Nothing unless the shape is static.
  std::optional<int64_t> size() const;
  runtime::Shape shape() const;
  bool isContiguous() const { return kind == Memory && strides.empty(); }
  bool isFlat() const { return kind == Registers || isContiguous() || (kind == Lazy && takesFlat); }
  /// The innermost axis that may be longer than 1; -1 if there is none.
  int innerAxis() const;

  Kind kind = Boxed;
  DType dtype = DType::Invalid;
  bool ranked = true;
  Dims dims;

  llvm::SmallVector<Ir> chunks;

  Ir data = nullptr;
  Dims strides; ///< In elements. Empty where row-major.

  /// A vector whose end is followed by kPaddingBytes of its own, so that its last elements need no mask.
  bool isPadded = false;

  /// May answer a vector index with a scalar, which then holds for all lanes.
  std::shared_ptr<const std::function<Ir(const Index&)>> recipe;
  int cost = 0; ///< Of the recipe, in simple operations.
  bool takesFlat = false;

  /// What must stay as it is while this array may be read.
  llvm::SmallVector<Cell, 2> cells;
  /// Whose runtime::Tensor keeps the elements alive, as in runtime/Abi.h.
  int64_t owner = runtime::kNoOwner;
  /// Whether the owner's tensor is exactly this array.
  bool whole = false;
  mlir::DenseElementsAttr constant;
};

/// Whether generated code computes with this dtype itself.
constexpr bool isInline(DType dtype) {
  return isFloating(dtype) || isComplex(dtype) || isInteger(dtype) || dtype == DType::Bool;
}

constexpr bool isHalf(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
/// The dtype in which a long computation on these numbers is done.
constexpr DType widened(DType dtype) { return isHalf(dtype) ? DType::Float32 : dtype; }
/// Of the real and imaginary parts. Any other dtype is its own.
constexpr DType partOf(DType dtype) {
  return dtype == DType::Complex64 ? DType::Float32 : dtype == DType::Complex128 ? DType::Float64 : dtype;
}

} // namespace tensorspool::native
