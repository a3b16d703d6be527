#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <cstring>

namespace tensorspool {

using runtime::DType;
using runtime::Shape;
using runtime::Tensor;

namespace {

constexpr int64_t kMostIntegers = 32;
/// A loop can nest a list in itself without end.
constexpr int kDeepestNesting = 8;

bool sameValue(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape())
    return false;
  return !a.hasValue() || a.data() == b.data() || std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

int nesting(const Fact& fact) { return fact.contents ? 1 + nesting(fact.contents->item) : 0; }

} // namespace

Shape commonShape(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank())
    return Shape::unranked();
  Shape shape = a;
  for (int axis = 0; axis < a.rank(); ++axis)
    if (a[axis] != b[axis])
      shape[axis] = -1;
  return shape;
}

Fact Fact::ofShape(const Shape& shape) { return {.reached = true, .shape = shape}; }

Fact Fact::ofConstant(Tensor value) {
  Fact fact = ofShape(value.shape());
  if ((value.dtype() == DType::Int32 || value.dtype() == DType::Int64) && value.size() <= kMostIntegers)
    for (int64_t number : value.integers())
      fact.integers.push_back(number);
  fact.constant = std::move(value);
  return fact;
}

Fact Fact::holding(Contents contents) {
  Fact fact = ofShape({});
  if (nesting(contents.item) < kDeepestNesting)
    fact.contents = std::make_shared<Contents>(std::move(contents));
  return fact;
}

std::optional<Integers> Fact::allIntegers() const {
  if (!shape.isFull() || (integers.empty() && !llvm::is_contained(shape, 0)) ||
      llvm::is_contained(integers, std::nullopt))
    return std::nullopt;
  return llvm::map_to_vector<4>(integers, [](std::optional<int64_t> number) { return *number; });
}

Fact Fact::shapeOnly() const {
  if (!contents)
    return {.reached = reached, .shape = shape};
  Contents plain = *contents;
  plain.item = plain.item.shapeOnly();
  return holding(std::move(plain));
}

Fact Fact::join(const Fact& other) const {
  if (!reached || !other.reached)
    return reached ? *this : other;
  Fact both = ofShape(commonShape(shape, other.shape));
  if (sameValue(constant, other.constant))
    both.constant = constant;
  if (shape == other.shape && integers.size() == other.integers.size())
    for (auto [mine, theirs] : llvm::zip(integers, other.integers))
      both.integers.push_back(mine == theirs ? mine : std::nullopt);
  both.isShape = isShape && other.isShape;
  if (!contents || !other.contents)
    return both;
  const Contents &a = *contents, &b = *other.contents;
  if (a.item.reached && b.item.reached && a.dtype != b.dtype)
    return both;
  return holding({.dtype = a.item.reached   ? a.dtype
                           : b.item.reached ? b.dtype
                                            : std::max(a.dtype, b.dtype),
                  .item = a.item.join(b.item),
                  .declaredShape = a.declaredShape.join(b.declaredShape),
                  .mayBeUnset = a.mayBeUnset || b.mayBeUnset,
                  .length = a.length == b.length ? a.length : -1,
                  .isList = a.isList && b.isList});
}

bool Fact::operator==(const Fact& other) const {
  return reached == other.reached && shape == other.shape && sameValue(constant, other.constant) &&
         integers == other.integers && isShape == other.isShape &&
         (contents && other.contents ? *contents == *other.contents : contents == other.contents);
}

mlir::TensorType typeFor(mlir::MLIRContext* context, const Fact& fact, DType dtype) {
  mlir::Type element = tf::elementType(context, dtype);
  if (fact.contents && fact.contents->item.reached) {
    mlir::TensorType item = typeFor(context, fact.contents->item, fact.contents->dtype);
    if (dtype == DType::Resource)
      element = tf::ResourceType::get(context, item);
    else if (dtype == DType::Variant && fact.contents->isList)
      element = spool::ListType::get(context, item);
    else if (dtype == DType::Variant)
      element = tf::VariantType::get(context, item);
  }
  return tf::tensorType(fact.shape, element);
}

} // namespace tensorspool
