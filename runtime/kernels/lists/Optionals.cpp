// Ops on values that may be absent.
#include "Families.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Variants.h"

namespace tensorspool::runtime {
namespace {

const Optional& optionalIn(const Tensor& handle) {
  const auto* optional = objectAs<Optional>(firstObjectIn(handle));
  require(optional && handle.rank() == 0, "The input must be a scalar that holds an optional value");
  return *optional;
}

void none(KernelCall& call) { call.setOutput(0, Tensor::ofObject(DType::Variant, make<Optional>())); }

void fromValue(KernelCall& call) {
  Ref<Optional> optional = make<Optional>();
  std::vector<Tensor>& values = optional->values.emplace();
  for (int index = 0; index < call.inputCount(); ++index)
    values.push_back(call.take(index));
  call.setOutput(0, Tensor::ofObject(DType::Variant, std::move(optional)));
}

void hasValue(KernelCall& call) {
  call.setOutput(0, boolScalar(optionalIn(call.input(0)).values.has_value()));
}

void getValue(KernelCall& call) {
  const auto& values = optionalIn(call.input(0)).values;
  require(values.has_value(), "The given optional does not have a value.");
  require(std::ssize(*values) == call.outputCount(), "The given optional has ", values->size(),
          " components, expected ", call.outputCount());
  const auto& shapes = call.attribute<Attribute::List>("output_shapes");
  for (int index = 0; index < call.outputCount(); ++index) {
    const Tensor& value = (*values)[index];
    require(value.dtype() == call.outputType(index),
            "The given optional does not match the expected type for component ", index,
            ". Expected: ", call.outputType(index), ". Actual: ", value.dtype(), ".");
    if (const Shape* shape = index < std::ssize(shapes) ? std::get_if<Shape>(&shapes[index].value) : nullptr)
      require(compatible(*shape, value.shape()),
              "The given optional does not match the expected shape for component ", index,
              ". Expected: ", *shape, ". Actual: ", value.shape(), ".");
    call.setOutput(index, value);
  }
}

/// Stands for an intermediate of the branch that was not taken. Nothing reads its elements.
void fakeParam(KernelCall& call) {
  const auto& given = call.attribute<Shape>("shape");
  Shape shape;
  for (int64_t dim : given)
    shape.append(std::max<int64_t>(dim, 0));
  call.setOutput(0, Tensor::zeros(call.outputType(0), shape));
}

} // namespace

KernelTable optionalKernels() {
  static constexpr Kernel kTable[] = {
      {"OptionalNone", none},
      {"OptionalFromValue", fromValue},
      {"OptionalHasValue", onHandle<Optional, hasValue>},
      {"OptionalGetValue", onHandle<Optional, getValue>},
      {"FakeParam", fakeParam},
  };
  return kTable;
}

} // namespace tensorspool::runtime
