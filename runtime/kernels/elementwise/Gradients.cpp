// The zeros and sums that gradients are made of, for numbers and for whatever a variant holds.
#include "../../tapes/Tape.h"
#include "Arithmetic.h"
#include "Families.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Tapes.h"
#include "tensorspool/runtime/Variants.h"

namespace tensorspool::runtime {
namespace {

Tensor zerosLike(const Tensor& tensor);
Tensor sumOf(Tensor a, Tensor b);

Ref<Object> zerosLike(const List& list) {
  if (list.isDense() && list.setCount() == list.length())
    return List::ofRows(Tensor::zeros(list.dtype(), Shape{list.length()}.append(list.denseShape())),
                        list.declaredShape());
  Ref<List> zeros = make<List>(list.dtype(), list.declaredShape(), list.length());
  for (int64_t index = list.nextSet(0); index < list.length(); index = list.nextSet(index + 1))
    zeros->set(index, zerosLike(list.borrow(index)));
  return zeros;
}

Ref<Object> zerosLike(Object* object) {
  if (const List* list = asList(object))
    return zerosLike(*list);
  if (const auto* optional = objectAs<Optional>(object)) {
    Ref<Optional> zeros = make<Optional>(*optional);
    if (zeros->values)
      for (Tensor& value : *zeros->values)
        value = zerosLike(value);
    return zeros;
  }
  if (const auto* ragged = objectAs<Ragged>(object)) {
    Ref<Ragged> zeros = make<Ragged>(*ragged);
    zeros->values = zerosLike(ragged->values);
    return zeros;
  }
  fail(Code::Internal, "No zeros are defined for this kind of variant");
}

Tensor zerosLike(const Tensor& tensor) {
  if (tensor.dtype() != DType::Variant)
    return Tensor::zeros(tensor.dtype(), tensor.shape());
  Tensor zeros(DType::Variant, tensor.shape());
  for (int64_t index = 0; index < zeros.size(); ++index)
    zeros.setObject(index, zerosLike(tensor.object(index)));
  return zeros;
}

Tensor sumOfLists(Tensor a, Tensor b) {
  const List *sum = &listIn(a), *term = &listIn(b);
  require(sum->dtype() == term->dtype(), "Trying to add two lists of tensors of different dtypes. One is ",
          sum->dtype(), " and the other is ", term->dtype());
  std::optional<Shape> declared = merge(sum->declaredShape(), term->declaredShape());
  require(declared.has_value(),
          "Trying to add two lists of tensors with incompatible element shapes. One is ",
          sum->declaredShape(), " and the other is ", term->declaredShape());
  require(sum->length() == term->length(),
          "Trying to add two lists of tensors with different lengths. One is ", sum->length(),
          " and the other is ", term->length());
  // The gradient of a read is a list with one slot set: adding it must not cost the length of the list.
  if (term->anySet() && term->setCount() > sum->setCount()) {
    std::swap(a, b);
    term = sum;
  }
  Ref<List> result = takeList(std::move(a));
  result->redeclare(*declared);
  for (int64_t index = term->nextSet(0); index < term->length(); index = term->nextSet(index + 1)) {
    if (!result->isSet(index))
      result->set(index, term->borrow(index));
    else if (result->isDense() && term->shapeAt(index) == result->denseShape())
      addInto(result->dtype(), result->denseSlotToUpdate(index), term->dataAt(index),
              result->denseShape().size());
    else
      result->set(index, sumOf(result->get(index), term->get(index)));
  }
  return handleOf(std::move(result));
}

Ref<Object> sumOfOptionals(const Optional& a, const Optional& b) {
  require(a.values.has_value() == b.values.has_value(),
          "Cannot add optionals because one has a value and the other doesn't.");
  Ref<Optional> sum = make<Optional>(a);
  if (!a.values)
    return sum;
  require(a.values->size() == b.values->size(),
          "Cannot add optionals because they have different numbers of components (", a.values->size(),
          " vs. ", b.values->size(), ").");
  for (size_t index = 0; index < a.values->size(); ++index)
    (*sum->values)[index] = sumOf((*a.values)[index], (*b.values)[index]);
  return sum;
}

Ref<Object> sumOfRagged(const Ragged& a, const Ragged& b) {
  require(a.splits.size() == b.splits.size(),
          "Can't add RaggedTensorVariants of different ragged rank. One is ", a.splits.size(),
          " and the other is ", b.splits.size());
  for (size_t level = 0; level < a.splits.size(); ++level)
    require(a.splits[level].integers() == b.splits[level].integers(),
            "Can't add RaggedTensorVariants with different row_splits.");
  Ref<Ragged> sum = make<Ragged>(a);
  sum->values = sumOf(a.values, b.values);
  return sum;
}

template <class T>
bool bothHold(const Tensor& a, const Tensor& b) {
  return objectAs<T>(firstObjectIn(a)) && objectAs<T>(firstObjectIn(b));
}

Tensor sumOfVariants(Tensor a, Tensor b) {
  if (a.rank() > 0) {
    Tensor sum(DType::Variant, a.shape());
    for (int64_t index = 0; index < a.size(); ++index)
      sum.setObject(index, Ref<Object>::share(sumOfVariants(a.view({}, index), b.view({}, index)).object()));
    return sum;
  }
  if (asList(firstObjectIn(a)) && asList(firstObjectIn(b)))
    return sumOfLists(std::move(a), std::move(b));
  if (bothHold<Optional>(a, b))
    return Tensor::ofObject(DType::Variant, sumOfOptionals(*a.object<Optional>(), *b.object<Optional>()));
  if (bothHold<Ragged>(a, b))
    return Tensor::ofObject(DType::Variant, sumOfRagged(*a.object<Ragged>(), *b.object<Ragged>()));
  fail(Code::Internal, "No sum is defined for these kinds of variant");
}

Tensor sumOf(Tensor a, Tensor b) {
  require(a.dtype() == b.dtype(), "Trying to add two tensors with incompatible element types. One is ",
          a.dtype(), " and the other is ", b.dtype());
  require(a.shape() == b.shape(), "Trying to add two tensors with incompatible element shapes. One is ",
          a.shape(), " and the other is ", b.shape());
  if (a.dtype() == DType::Variant)
    return sumOfVariants(std::move(a), std::move(b));
  if (!a.isWritable() && b.isWritable())
    std::swap(a, b);
  a.makeWritable();
  addInto(a, b);
  return a;
}

void zerosLikeKernel(KernelCall& call) {
  const Tensor& input = call.input(0);
  if (input.dtype() == DType::Variant) {
    if (belongsToHost(input))
      return call.runOnHost();
    require(input.rank() == 0, "ZerosLike non-scalar Tensor with dtype=DT_VARIANT is not supported.");
    // A checkpointed tape knows its length without running its steps again.
    const auto* tape = objectAs<Tape>(firstObjectIn(input));
    if (const List* list = tape ? tape->part() : objectAs<List>(firstObjectIn(input));
        list && !holdsObjects(list->dtype()) && call.attributes().getOr("spool.hollow", false)) {
      call.setOutput(0, handleOf(make<List>(list->dtype(), list->declaredShape(),
                                            tape ? tape->length() : list->length())));
      return;
    }
  }
  call.setOutput(0, zerosLike(input));
}

void addN(KernelCall& call) {
  bool ofVariants = call.input(0).dtype() == DType::Variant;
  for (int index = 0; index < call.inputCount(); ++index) {
    require(call.input(index).shape() == call.input(0).shape(),
            "Inputs to operation of type AddN must have the same size and shape.  Input 0: ",
            call.input(0).shape(), " != input ", index, ": ", call.input(index).shape());
    if (ofVariants && belongsToHost(call.input(index)))
      return call.runOnHost();
  }
  Tensor sum = call.take(0);
  for (int index = 1; index < call.inputCount(); ++index) {
    if (!ofVariants && sum.isWritable())
      addInto(sum, call.input(index));
    else
      sum = sumOf(std::move(sum), call.take(index));
  }
  call.setOutput(0, std::move(sum));
}

} // namespace

KernelTable gradientKernels() {
  static constexpr Kernel kTable[] = {{"ZerosLike", zerosLikeKernel}, {"AddN", addN}};
  return kTable;
}

} // namespace tensorspool::runtime
