// Ways to describe an array in terms of others, without computing it.
#pragma once

#include "Emitter.h"

namespace tensorspool::native {

Array lazy(DType dtype, Dims dims, llvm::ArrayRef<Array> inputs, int cost,
           std::function<Ir(const Index&)> recipe);
Array filled(DType dtype, Dims dims, Ir scalar);
/// 0, 1, 2, ...
Array counting(Code& code, DType dtype, Ir count);

/// The array, made fit to be read at coordinates which only the run knows.
Array addressable(Emitter& emitter, const Array& array);
/// The same, and computed once if each element is going to be read several times.
Array reusable(Emitter& emitter, const Array& array);

/// One axis of a view.
struct ViewAxis {
  Ir dim;
  int source = -1; ///< The axis of the input that it moves along; -1 where it repeats the input.
  int64_t step = 1;
};

/// The view that shows an array as it is.
llvm::SmallVector<ViewAxis> axesOf(const Array& array);
/// `origin` is the input's element that comes first in the view. Empty means its first.
Array view(Emitter& emitter, const Array& input, llvm::ArrayRef<ViewAxis> axes, Dims origin = {});
/// The elements [begin, begin + count) along an axis.
Array sliceOf(Emitter& emitter, const Array& input, int axis, Ir begin, Ir count);
/// The elements at one position of an axis, without that axis.
Array rowOf(Emitter& emitter, const Array& input, int axis, Ir position);
Array permuted(Emitter& emitter, const Array& input, llvm::ArrayRef<int64_t> order);
Array withUnitAxis(Emitter& emitter, const Array& input, int axis);
/// The caller has checked the size.
Array reshaped(Emitter& emitter, const Array& input, const Dims& dims);
/// The caller has checked that each dimension of the input is 1 or equal to its counterpart.
Array broadcast(Emitter& emitter, const Array& input, const Dims& dims);
/// The shape that the arrays broadcast to. Checks them.
Dims broadcastDims(Emitter& emitter, llvm::ArrayRef<Array> arrays);
Ir sameDims(Code& code, llvm::ArrayRef<Ir> a, llvm::ArrayRef<Ir> b);
/// The array with the dimensions that it must have, unless its own are static. Checks them.
Array expecting(Emitter& emitter, Array array, const Dims& dims);

/// Gets scalars, or vectors of one length.
using Formula = std::function<Ir(llvm::ArrayRef<Ir>)>;
/// Applies a formula to each element of the inputs, broadcast to `dims`.
Array mapped(Emitter& emitter, DType dtype, const Dims& dims, llvm::ArrayRef<Array> inputs, int cost,
             Formula formula);
/// The elements as Cast converts them. The array itself if it has that dtype.
Array converted(Emitter& emitter, const Array& input, DType dtype);
/// The array itself unless it is complex.
Array conjugated(Emitter& emitter, const Array& input);

/// The part of `input` that a StridedSlice, or an op with the same masks, names in its operands 1 to 3.
/// Checks the indices. Nothing where the kernel must do it.
std::optional<Array> stridedPart(Emitter& emitter, const Array& input);

struct StridedView {
  llvm::SmallVector<ViewAxis> axes;
  Dims origin;
};
/// Where that part lies in an array of these dimensions.
std::optional<StridedView> stridedView(Emitter& emitter, const Dims& dims);

} // namespace tensorspool::native
