// Ops on the mutable stacks in which the loops of TensorFlow 1 keep values for their gradients.
#include "Families.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

struct Stack final : Object {
  Stack(DType dtype, int64_t maxSize) : dtype(dtype), maxSize(maxSize) {}
  DType dtype;
  int64_t maxSize;
  std::vector<Tensor> items;
  bool isClosed = false;
};

Stack& stackOf(const KernelCall& call) {
  auto* stack = objectAs<Stack>(firstObjectIn(call.input(0)));
  require(stack != nullptr, "The resource is not a stack");
  return *stack;
}

Stack& openStackOf(const KernelCall& call, DType dtype) {
  Stack& stack = stackOf(call);
  require(!stack.isClosed, "Stack has already been closed.");
  require(dtype == stack.dtype, "Must have type ", stack.dtype, " but got ", dtype);
  return stack;
}

void create(KernelCall& call) {
  int64_t maxSize = scalarIn(call.input(0), "Stack size");
  call.setOutput(0,
                 Tensor::ofObject(DType::Resource, make<Stack>(call.attribute<DType>("elem_type"), maxSize)));
}

void push(KernelCall& call) {
  Stack& stack = openStackOf(call, call.input(1).dtype());
  require(stack.maxSize < 0 || std::ssize(stack.items) < stack.maxSize, "Stack overflowed its max_size (",
          stack.maxSize, ")");
  call.setOutput(0, stack.items.emplace_back(call.take(1)));
}

void pop(KernelCall& call) {
  Stack& stack = openStackOf(call, call.outputType(0));
  require(!stack.items.empty(), "Stack is empty when calling Pop().");
  call.setOutput(0, std::move(stack.items.back()));
  stack.items.pop_back();
}

void close(KernelCall& call) {
  Stack& stack = stackOf(call);
  stack.items.clear();
  stack.isClosed = true;
}

} // namespace

KernelTable stackKernels() {
  static constexpr Kernel kTable[] = {
      {"StackV2", create},
      {"StackPushV2", onHandle<Stack, push>},
      {"StackPopV2", onHandle<Stack, pop>},
      {"StackCloseV2", onHandle<Stack, close>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
