// Arithmetic on sizes and indices that emits an op only where the ranges of its operands leave the answer
// open. That is how a check that cannot fail, or a clamp that cannot act, costs nothing.
#pragma once

#include "tensorspool/Decompose/BufferBuilder.h"

namespace tensorspool::xla {

using decompose::typeOf;
using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Value;
using Dims = SmallVector<int64_t, 4>;

class Builder;

/// An int32 tensor whose elements lie in [low, high]. A known one has no value, and broadcasts to any shape.
struct Int {
  Int(int64_t number = 0) : low(number), high(number) {}
  Int(Builder* builder, Value value, int64_t low = INT32_MIN, int64_t high = INT32_MAX);

  bool known() const { return low == high; }
  bool is(int64_t number) const { return known() && low == number; }
  bool sameAs(const Int& other) const { return known() ? other.is(low) : value && value == other.value; }
  /// Under a promise that holds unless a check has failed.
  Int within(int64_t least, int64_t most = INT32_MAX) const;
  /// The same range for other elements of the same kind.
  Int with(Value other) const { return {builder, other, low, high}; }

  Builder* builder = nullptr;
  Value value;
  int64_t low, high;
};

inline bool allKnown(ArrayRef<Int> numbers) { return llvm::all_of(numbers, std::mem_fn(&Int::known)); }

struct Bool {
  Bool(bool constant) : constant(constant) {}
  Bool(Builder* builder, Value value) : builder(builder), value(value) {}
  bool is(bool truth) const { return !value && constant == truth; }

  Builder* builder = nullptr;
  Value value;
  bool constant = false;
};

Int operator+(const Int& a, const Int& b);
Int operator-(const Int& a, const Int& b);
Int operator*(const Int& a, const Int& b);
/// Rounds down. The divisor is positive.
Int operator/(const Int& a, int64_t b);
/// The dividend is not negative. Unlike `(a + b - 1) / b`, this cannot overflow.
inline Int divideUp(const Int& a, int64_t b) {
  return b == 1 ? a : (a - 1) / std::min<int64_t>(b, INT32_MAX) + 1;
}
Int min(const Int& a, const Int& b);
Int max(const Int& a, const Int& b);
inline Int clamp(const Int& a, const Int& low, const Int& high) { return min(max(a, low), high); }
Int select(const Bool& condition, const Int& a, const Int& b);

Bool operator<(const Int& a, const Int& b);
Bool operator<=(const Int& a, const Int& b);
Bool equal(const Int& a, const Int& b);
inline Bool operator>(const Int& a, const Int& b) { return b < a; }
inline Bool operator>=(const Int& a, const Int& b) { return b <= a; }
Bool operator!(const Bool& a);
Bool operator&&(const Bool& a, const Bool& b);
Bool operator||(const Bool& a, const Bool& b);

/// Over all elements, of which there must be at least one unless the result is to be the reduction's
/// identity.
Bool all(const Bool& a);
inline Bool any(const Bool& a) { return !all(!a); }
Int largest(const Int& a);
/// With `count` axes of size 1 appended.
Bool widened(const Bool& a, int count);
Int widened(const Int& a, int count);

inline Dims dimsOf(Value value) { return Dims(typeOf(value).getShape()); }
Dims concatenated(ArrayRef<int64_t> a, ArrayRef<int64_t> b);

/// Every tensor that it takes or gives has a static shape.
class Builder : public decompose::BufferBuilder {
public:
  using BufferBuilder::BufferBuilder;

  Value shaped(StringRef name, ArrayRef<int64_t> dims, mlir::Type dtype, mlir::ValueRange operands,
               ArrayRef<mlir::NamedAttribute> attributes = {});
  /// An op whose operands broadcast.
  Value elementwise(StringRef name, mlir::Type dtype, mlir::ValueRange operands);
  /// The same, with the dtype of the first.
  Value apply(StringRef name, mlir::ValueRange operands) {
    return elementwise(name, typeOf(operands[0]).getElementType(), operands);
  }
  Bool test(StringRef name, mlir::ValueRange operands) {
    return {this, elementwise(name, getI1Type(), operands)};
  }
  /// A scalar of any dtype.
  Value number(double value, mlir::Type dtype);
  Value wide(int64_t value) { return splat(mlir::RankedTensorType::get({}, getI64Type()), value); }
  /// The same floats, of which XLA cannot tell how they were computed. So it can neither fuse nor simplify
  /// across.
  Value opaque(Value tensor);
  /// Keeps the axes.
  Value reduce(StringRef name, Value tensor, ArrayRef<int64_t> axes);
  Value convert(Value tensor, mlir::Type dtype);
  Value blank(ArrayRef<int64_t> dims, mlir::Type dtype);
  Value broadcast(Value tensor, ArrayRef<int64_t> dims);
  Value choose(const Bool& condition, Value a, Value b);
  /// Cuts an axis, or pads it with zeros.
  Value fit(Value tensor, int axis, int64_t size);
  /// The same for each of the last axes.
  Value fit(Value tensor, ArrayRef<int64_t> dims);
  /// Gathers along an axis at clamped indices of the given shape.
  Value take(Value tensor, int axis, const Int& indices, ArrayRef<int64_t> dims);

  Value valueOf(const Int& number, ArrayRef<int64_t> dims = {});
  Value valueOf(const Bool& truth);
  /// Broadcast to the shape, unless it is known.
  Int spread(const Int& number, ArrayRef<int64_t> dims) {
    return number.known() ? number : number.with(valueOf(number, dims));
  }
  Value pack(ArrayRef<Int> scalars);
  /// A matrix whose columns are these vectors.
  Value columns(mlir::ValueRange vectors);
  /// How often each of `count` places is among the `length` indices. Negative ones are left out.
  Value histogram(const Int& indices, int64_t length, int64_t count) {
    return segments("UnsortedSegmentSum", valueOf(1, {length}), indices, count);
  }
  /// Saturates.
  Int toInt(Value tensor);
  Int iota(int64_t count);
  /// Which of `bound` places lie below the size. The size may be a tensor, and the places are then a last
  /// axis.
  Bool below(const Int& size, int64_t bound) { return iota(bound) < widened(size, 1); }
  Int sum(const Int& vector, int64_t count);
  /// Each element's is the sum of those before it.
  Int runningSum(const Int& vector, int64_t count);
  /// The places in a vector of 0 and 1 that hold 1, in order. Zeros follow them.
  Int placesOf(const Int& flags, int64_t count);
  /// An unsorted segment reduction of rows. A row whose segment is negative is left out.
  Value segments(StringRef name, Value rows, const Int& segment, int64_t count);
};

using LoopStep = llvm::function_ref<SmallVector<Value>(const Int& counter, mlir::ValueRange variables)>;

/// Builds a loop, and gives its variables after the last step.
SmallVector<Value> repeatWhile(Builder& b, mlir::ValueRange start,
                               llvm::function_ref<Bool(mlir::ValueRange)> goesOn,
                               llvm::function_ref<SmallVector<Value>(mlir::ValueRange)> step);

/// Builds a loop of `count` steps, which must be positive, and gives its variables after the last.
SmallVector<Value> repeat(Builder& b, int64_t count, mlir::ValueRange start, LoopStep step);

} // namespace tensorspool::xla
