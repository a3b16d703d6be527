#include "tensorspool/TensorFlow/Xla/Operands.h"

#include "tensorspool/Proto/Tensors.h"
#include "tensorspool/TensorFlow/Values.h"
#include "tensorspool/runtime/List.h"

#include <bit>
#include <random>
#include <set>

namespace tensorspool::interop {

using namespace runtime;
using llvm::ArrayRef;
using xla::Argument;
using xla::Result;

namespace {

/// A result that only another plan reads. It travels in a token.
struct Sealed final : HostObject {
  Sealed(std::vector<int64_t> layout, std::vector<Handle> leaves)
      : layout(std::move(layout)), leaves(std::move(leaves)) {}
  const std::vector<int64_t> layout;
  const std::vector<Handle> leaves;
};

struct Operand {
  Argument argument = {Argument::Foreign};
  std::vector<Handle> tensors;
};

Handle int32For(int64_t value) { return handleFor(Tensor::ofIntegers(DType::Int32, {}, {&value, 1})); }

Handle apply(const std::string& device, const char* name, ArrayRef<Handle> inputs) {
  return opOn(device, name, inputs).execute(1)[0];
}

/// Copies the elements that both have, counting from the start of each axis.
void copyCorner(const Tensor& to, const Tensor& from) {
  if (to.rank() == 0 || to.shape().from(1) == from.shape().from(1))
    return copyElements(to.dtype(), to.data(), from.data(), std::min(to.size(), from.size()));
  auto row = [](const Tensor& rows, int64_t index) {
    Shape shape = rows.shape().from(1);
    return rows.view(shape, index * shape.size());
  };
  for (int64_t index = 0; index < std::min(to.dim(0), from.dim(0)); ++index)
    copyCorner(row(to, index), row(from, index));
}

Operand ofTensor(Argument::Kind kind, Handle tensor) {
  Status status;
  Shape shape;
  for (int axis = 0, rank = TFE_TensorHandleNumDims(tensor.get(), status); axis < rank; ++axis)
    shape.append(TFE_TensorHandleDim(tensor.get(), axis, status));
  status.check();
  DType dtype = proto::decodeDType(static_cast<int>(TFE_TensorHandleDataType(tensor.get())));
  return {{kind, {dtype, shape}}, {std::move(tensor)}};
}

Operand ofVariable(const Handle& handle, const Feed& feed) try {
  if (!feed.variable || holdsObjects(feed.variable->dtype))
    return {};
  return ofTensor(Argument::Variable,
                  opOn("", "ReadVariableOp", handle).type("dtype", feed.variable->dtype).execute(1)[0]);
} catch (const Error&) { // A table's handle describes its contents as a variable's does.
  return {};
}

Operand ofList(const List& list) {
  Operand operand{{Argument::List, {list.dtype()}, list.declaredShape(), true, list.maxLength()},
                  {int32For(list.length())}};
  int64_t first = list.nextSet(0);
  if (first == list.length())
    return operand;
  Shape largest = list.shapeAt(first);
  operand.argument.dense = list.setCount() == list.length();
  for (int64_t index = first; index < list.length(); index = list.nextSet(index + 1)) {
    Shape shape = list.shapeAt(index);
    if (shape.rank() != largest.rank())
      return {};
    operand.argument.dense &= shape == largest;
    for (int axis = 0; axis < shape.rank(); ++axis)
      largest[axis] = std::max(largest[axis], shape[axis]);
  }
  Tensor rows = Tensor::zeros(list.dtype(), Shape{paddedSize(list.length())}.append(largest));
  Tensor table = Tensor::zeros(DType::Int32, {rows.dim(0), rows.rank()});
  for (int64_t index = first; index < list.length(); index = list.nextSet(index + 1)) {
    Tensor item = list.get(index);
    copyCorner(rows.view(largest, index * largest.size()), item);
    int32_t* entry = table.data<int32_t>() + index * rows.rank();
    entry[0] = 1;
    llvm::copy(item.shape(), entry + 1);
  }
  operand.argument.type.shape = rows.shape();
  operand.tensors.insert(operand.tensors.end(), {handleFor(rows), handleFor(table)});
  return operand;
}

Operand ofVariant(const Handle& handle) try {
  Tensor variant = valueOf(handle);
  if (variant.rank() != 0)
    return {};
  if (const auto* sealed = variant.object<Sealed>())
    return {{.kind = Argument::Sealed, .layout = sealed->layout}, sealed->leaves};
  const auto* list = variant.object<List>();
  return list && !holdsObjects(list->dtype()) ? ofList(*list) : Operand();
} catch (const Error& error) {
  if (error.code != Code::Unimplemented)
    throw;
  return {};
}

Tensor listOf(DType dtype, ArrayRef<Handle> outputs, ArrayRef<int64_t> numbers) {
  int64_t length = numbers[0], limit = numbers[1], rank = numbers[2];
  Ref<List> list =
      make<List>(dtype, rank < 0 ? Shape::unranked() : Shape(numbers.slice(3, rank)), length, limit);
  if (outputs.empty())
    return handleOf(std::move(list));
  Tensor rows = valueOf(outputs[0]), table = valueOf(outputs[1]);
  Shape largest = rows.shape().from(1);
  for (int64_t index = 0; index < std::min(length, rows.dim(0)); ++index) {
    const int32_t* entry = table.data<int32_t>() + index * rows.rank();
    if (entry[0] != 1)
      continue;
    Shape shape = largest;
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = entry[1 + axis];
    Tensor item = rows.view(largest, index * largest.size());
    if (shape != largest)
      copyCorner(item = Tensor(dtype, shape), rows.view(largest, index * largest.size()));
    list->set(index, item);
  }
  return handleOf(std::move(list));
}

Handle cut(const std::string& device, const Handle& tensor, ArrayRef<int64_t> sizes) {
  if (sizes.empty())
    return tensor;
  return apply(device, "Slice",
               {tensor, integersFor(std::vector<int64_t>(sizes.size())), integersFor(sizes)});
}

/// Keeps what other threads have meanwhile added to the variable, or written to other places of it.
void store(const std::string& device, Result::Kind kind, const Handle& variable, ArrayRef<Handle> outputs,
           ArrayRef<int64_t> numbers) {
  if (kind == Result::Increment) {
    for (const Handle& increment : outputs.take_front(numbers.empty() || numbers[0] == 0 ? 1 : 2))
      opOn(device, "AssignAddVariableOp", {variable, increment}).execute(0);
  } else if (kind == Result::Patch) {
    Handle places = apply(device, "Where", outputs[1]);
    Handle values = apply(device, "GatherNd", {outputs[0], places});
    opOn(device, "ResourceScatterNdUpdate", {variable, places, values}).execute(0);
  } else {
    opOn(device, "AssignVariableOp", {variable, cut(device, outputs[0], numbers)}).execute(0);
  }
}

} // namespace

int64_t paddedSize(int64_t size) { return std::bit_ceil<uint64_t>(std::max<int64_t>(size, 16)); }

int64_t freshSeed() {
  std::random_device random;
  return static_cast<int64_t>(uint64_t{random()} << 32 | random());
}

EagerOp opOn(const std::string& device, const char* name, ArrayRef<Handle> inputs) {
  EagerOp op(name);
  op.on(device);
  for (const Handle& input : inputs)
    op.input(input.get());
  return op;
}

Handle handleFor(const Tensor& tensor) { return newHandle(toTensorFlow(tensor), Status()); }

Tensor valueOf(const Handle& handle) { return fromTensorFlow(resolve(handle.get(), Status())); }

Handle integersFor(ArrayRef<int64_t> values) {
  return handleFor(Tensor::ofIntegers(DType::Int64, {std::ssize(values)}, values));
}

Operands::Operands(std::vector<Handle> given, ArrayRef<Feed> feeds, std::string device)
    : inputs(std::move(given)), device(std::move(device)) {
  require(inputs.size() == feeds.size(), "Expected ", feeds.size(), " arguments, but got ", inputs.size());
  std::map<uint64_t, int64_t> variables;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    Operand operand;
    if (DType dtype = TFE_TensorHandleDataType(input.get()); dtype == DType::Resource) {
      // One variable may come as an argument and also be captured.
      auto [first, isNew] = variables.try_emplace(identityOf(resolve(input.get(), Status()).get()), index);
      operand = isNew || arguments[first->second].kind != Argument::Variable
                    ? ofVariable(input, feeds[index])
                    : Operand{{.kind = Argument::Alias, .number = first->second}};
    } else if (dtype == DType::Variant) {
      operand = ofVariant(input);
    } else if (dtype != DType::String) {
      operand = ofTensor(Argument::Tensor, input);
    }
    arguments.push_back(std::move(operand.argument));
    tensors.push_back(std::move(operand.tensors));
  }
}

Operands Operands::padded(std::vector<Argument> wider) const {
  Operands result = *this;
  std::set<int64_t> given;
  for (auto [exact, argument, held] : llvm::zip(arguments, wider, result.tensors)) {
    if (argument.kind != Argument::Tensor || argument.layout.empty())
      continue;
    const Shape& shape = exact.type.shape;
    std::vector<int64_t> margins;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      margins.insert(margins.end(), {0, argument.type.shape[axis] - shape[axis]});
      if (int64_t number = argument.layout[2 * axis]; number >= 0 && given.insert(number).second)
        held.push_back(int32For(shape[axis]));
    }
    held[0] = apply(device, "Pad",
                    {held[0], handleFor(Tensor::ofIntegers(DType::Int32, {shape.rank(), 2}, margins))});
  }
  result.arguments = std::move(wider);
  return result;
}

std::vector<Handle> Operands::tensorsFor(ArrayRef<Result> results) const {
  for (const Result& result : results)
    if (result.isGenerator)
      leases->try_emplace(result.argument, inputs[result.argument], arguments[result.argument].type.shape[0]);
  std::vector<Handle> all;
  for (auto [index, held] : llvm::enumerate(tensors))
    if (auto lease = leases->find(index); lease != leases->end())
      all.push_back(lease->second.state());
    else
      llvm::append_range(all, held);
  return all;
}

std::vector<Handle> Operands::finish(const xla::Bufferized& program, ArrayRef<Handle> outputs,
                                     ArrayRef<int64_t> header) const {
  std::vector<Handle> values;
  xla::Status status{header[0]};
  size_t output = 1, number = 1;
  for (const Result& result : program.results) {
    ArrayRef<Handle> own = outputs.slice(std::exchange(output, output + result.outputs), result.outputs);
    ArrayRef<int64_t> numbers = header.slice(std::exchange(number, number + result.numbers), result.numbers);
    if (result.changesVariable()) {
      if (result.kind != Result::Increment)
        leases->erase(result.argument);
      store(device, result.kind, inputs[result.argument], own, numbers);
    } else if (status.word != 0) {
      continue;
    } else if (result.kind == Result::Tensor) {
      values.push_back(cut(device, own[0], numbers));
    } else if (result.kind == Result::List) {
      values.push_back(handleFor(listOf(result.dtype, own, numbers)));
    } else if (result.kind == Result::Sealed) {
      Tensor sealed = Tensor::ofObject(DType::Variant, make<Sealed>(result.layout, own.vec()));
      values.push_back(newHandle(toTensorFlowOrToken(sealed), Status()));
    } else {
      values.push_back(inputs[result.argument]);
    }
  }
  if (status.word != 0)
    throw program.failedCheck(status).error(status);
  return values;
}

} // namespace tensorspool::interop
