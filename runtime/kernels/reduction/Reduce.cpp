#include "Reduce.h"

#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

/// The piece of an axis whose elements are added one after another, rather than in lanes.
constexpr int64_t kSerialPiece = 256;

/// Reduces the middle axis of [outer, length, inner]. Only `width` of the inner elements are visited.
struct Block {
  void* to;
  const void* from;
  int64_t outer, length, inner, width;
};

template <Reducer R, class T>
[[gnu::always_inline]] inline void reduceBlock(const Block& block) {
  auto [toBytes, fromBytes, outer, length, inner, width] = block;
  T* __restrict to = static_cast<T*>(toBytes);
  const T* __restrict from = static_cast<const T*>(fromBytes);
  for (int64_t index = 0; index < outer; ++index, to += inner) {
    if (inner == 1) {
      *to = reduceRow<R>(from, length);
      from += length;
      continue;
    }
    std::fill_n(to, width, identityOf<R, T>());
    for (int64_t step = 0; step < length; ++step, from += inner)
#pragma clang loop interleave_count(1) unroll(disable)
      for (int64_t i = 0; i < width; ++i)
        to[i] = combine<R>(to[i], from[i]);
  }
}

template <class T>
[[gnu::always_inline]] inline void reduceBlockOf(Reducer reducer, const Block& block) {
  if (reducer == Reducer::Sum)
    reduceBlock<Reducer::Sum, T>(block);
  else if (reducer == Reducer::Product)
    reduceBlock<Reducer::Product, T>(block);
  else if constexpr (kIsComplex<T>)
    fail(Code::InvalidArgument, "Complex numbers have no order");
  else if (reducer == Reducer::Maximum)
    reduceBlock<Reducer::Maximum, T>(block);
  else
    reduceBlock<Reducer::Minimum, T>(block);
}

void reduceBlockOf(DType dtype, Reducer reducer, const Block& block) {
  dispatch<kWideNumbers | kBool>(
      dtype, [&]<class T>() { vectorised<T>([&] { reduceBlockOf<T>(reducer, block); }); });
}

void reduceMiddle(Reducer reducer, const Tensor& to, const Tensor& from, int64_t outer, int64_t length,
                  int64_t inner) {
  DType dtype = from.dtype();
  int64_t step = inner == 1 && !isComplex(dtype) ? kPiece : kSerialPiece;
  if (length > 2 * step) {
    int64_t pieces = (length + step - 1) / step;
    Tensor partial(dtype, {outer, pieces, inner});
    parallelFor(outer * pieces, step * inner / 8, [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin; piece < end; ++piece) {
        int64_t start = piece % pieces * step;
        reduceBlockOf(dtype, reducer,
                      {addressOf(partial, piece * inner),
                       addressOf(from, (piece / pieces * length + start) * inner), 1,
                       std::min(step, length - start), inner, inner});
      }
    });
    reduceMiddle(reducer, to, partial, outer, pieces, inner);
  } else if (outer > 1 || inner < 64) {
    parallelFor(outer, 1 + length * inner / 8, [&](int64_t begin, int64_t end) {
      reduceBlockOf(dtype, reducer,
                    {addressOf(to, begin * inner), addressOf(from, begin * length * inner), end - begin,
                     length, inner, inner});
    });
  } else {
    parallelFor(inner, 1 + length / 8, [&](int64_t begin, int64_t end) {
      reduceBlockOf(dtype, reducer,
                    {addressOf(to, begin), addressOf(from, begin), 1, length, inner, end - begin});
    });
  }
}

} // namespace

Tensor reduceAxes(Reducer reducer, const Tensor& input, uint32_t axes, const Shape& shape) {
  Tensor result(input.dtype(), shape);
  if (result.size() == 0)
    return result;
  if (input.size() == 0) {
    reduceMiddle(reducer, result, input, 1, 0, result.size());
    return result;
  }
  // Each run of neighbouring axes takes one pass, from the innermost on. Axes of length 1 break no run.
  auto isReduced = [&](int axis) { return axes >> axis & 1; };
  Tensor partial;
  const Tensor* source = &input;
  int64_t outer = input.size(), inner = 1;
  for (int axis = input.rank() - 1; outer * inner > result.size();) {
    int64_t length = 1, kept = 1;
    for (; !isReduced(axis) || input.dim(axis) == 1; --axis)
      kept *= input.dim(axis);
    for (; axis >= 0 && (isReduced(axis) || input.dim(axis) == 1); --axis)
      length *= input.dim(axis);
    inner *= kept;
    outer /= kept * length;
    if (outer * inner == result.size()) {
      reduceMiddle(reducer, result, *source, outer, length, inner);
      return result;
    }
    Tensor next(input.dtype(), {outer, inner});
    reduceMiddle(reducer, next, *source, outer, length, inner);
    partial = std::move(next);
    source = &partial;
  }
  copyElements(input.dtype(), result.data(), input.data(), result.size());
  return result;
}

} // namespace tensorspool::runtime
