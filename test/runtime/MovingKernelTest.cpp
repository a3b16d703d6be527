// What the kernels that move values cost, and what they leave alone. Their values are tested against
// TensorFlow.
#include "tensorspool/runtime/Kernel.h"
#include "tensorspool/runtime/List.h"
#include "tensorspool/runtime/Variable.h"

#include <gtest/gtest.h>
#include <numeric>

namespace tensorspool::runtime {
namespace {

using Values = std::vector<int64_t>;

Tensor integers(const Shape& shape, const Values& values) {
  return Tensor::ofIntegers(DType::Int32, shape, values);
}

Tensor counting(const Shape& shape) {
  Values values(shape.size());
  std::iota(values.begin(), values.end(), 0);
  return integers(shape, values);
}

template <class... Inputs>
std::vector<Tensor> inputsOf(Inputs... inputs) {
  std::vector<Tensor> all;
  (all.push_back(std::move(inputs)), ...);
  return all;
}

/// Runs an op to which all inputs are donated.
std::vector<Tensor> run(const std::string& op, std::vector<Tensor> inputs, const std::vector<DType>& results,
                        Host* host = nullptr) {
  Site site{.origin = {op}, .resultTypes = results};
  std::vector<Tensor*> pointers;
  pointers.reserve(inputs.size());
  for (Tensor& input : inputs)
    pointers.push_back(&input);
  std::vector<Tensor> outputs(results.size());
  KernelCall call(site, pointers, ~uint64_t{0}, outputs, nullptr, host);
  findKernel(op)->run(call);
  return outputs;
}

template <class... Inputs>
Tensor resultOf(const std::string& op, DType type, Inputs... inputs) {
  return std::move(run(op, inputsOf(std::move(inputs)...), {type})[0]);
}

TEST(MovingKernel, ReshapesAndLargeSlicesShareMemory) {
  Tensor whole = counting({4, 1000});
  EXPECT_EQ(resultOf("Reshape", DType::Int32, whole, integers({1}, {-1})).data(), whole.data());
  Tensor rows = resultOf("Slice", DType::Int32, whole, integers({2}, {1, 0}), integers({2}, {2, -1}));
  EXPECT_EQ(rows.data<int32_t>(), whole.data<int32_t>() + 1000);
}

TEST(MovingKernel, ASmallSliceLeavesItsSourceWritable) {
  Tensor whole = counting({1000});
  Tensor part = resultOf("Slice", DType::Int32, whole, integers({1}, {7}), integers({1}, {2}));
  EXPECT_EQ(part.integers(), (Values{7, 8}));
  EXPECT_TRUE(whole.isWritable());
}

TEST(MovingKernel, ScattersInPlaceOnlyIntoADeadTensor) {
  Tensor live = counting({3}), at = integers({1, 1}, {1}), update = integers({1}, {9});
  Tensor first = resultOf("TensorScatterUpdate", DType::Int32, live, at, update);
  EXPECT_EQ(live.integers(), (Values{0, 1, 2}));
  const std::byte* memory = first.data();
  Tensor second = resultOf("TensorScatterAdd", DType::Int32, std::move(first), at, update);
  EXPECT_EQ(second.data(), memory);
  EXPECT_EQ(second.integers(), (Values{0, 18, 2}));
}

TEST(MovingKernel, ListUpdatesDoNotCopyADeadList) {
  Tensor list = handleOf(make<List>(DType::Int32, Shape{2})), item = counting({2}), first = integers({}, {0});
  int64_t before = counters().listCopies;
  for (int step = 0; step < 1000; ++step) {
    list = resultOf("TensorListPushBack", DType::Variant, std::move(list), item);
    list = resultOf("TensorListSetItem", DType::Variant, std::move(list), first, item);
  }
  EXPECT_EQ(listIn(list).length(), 1000);
  EXPECT_EQ(counters().listCopies, before);
}

TEST(MovingKernel, ASumOfListsGoesIntoTheFullerOne) {
  Tensor full = handleOf(List::ofRows(counting({20}), {}));
  const void* memory = listIn(full).dataAt(0);
  Ref<List> sparse = make<List>(DType::Int32, Shape{}, 20);
  sparse->set(17, integers({}, {100}));
  Tensor sum = resultOf("AddN", DType::Variant, handleOf(std::move(sparse)), std::move(full));
  EXPECT_EQ(listIn(sum).dataAt(0), memory);
  EXPECT_EQ(listIn(sum).get(17).integer(), 117);
}

TEST(MovingKernel, AVariableIsCopiedOnlyWhileItsValueIsShared) {
  Tensor initial = counting({2}), one = integers({2}, {1, 1});
  Ref<Variable> variable = make<Variable>(initial);
  Tensor handle = Tensor::ofObject(DType::Resource, variable);
  run("AssignAddVariableOp", {handle, one}, {});
  const std::byte* memory = variable->value.data();
  run("AssignAddVariableOp", {handle, one}, {});
  EXPECT_EQ(initial.integers(), (Values{0, 1}));
  EXPECT_EQ(variable->value.integers(), (Values{2, 3}));
  EXPECT_EQ(variable->value.data(), memory);
}

TEST(MovingKernel, AFailedScatterLeavesTheVariable) {
  Ref<Variable> variable = make<Variable>(counting({2}));
  Tensor handle = Tensor::ofObject(DType::Resource, variable);
  EXPECT_THROW(run("ResourceScatterAdd", {handle, integers({2}, {0, 2}), integers({2}, {5, 5})}, {}), Error);
  EXPECT_EQ(variable->value.integers(), (Values{0, 1}));
}

TEST(MovingKernel, HandsTensorFlowItsOwnHandles) {
  struct Recorder : Host {
    void run(const Site& site, std::span<const Tensor>, std::span<Tensor>) override { op = site.origin.op; }
    std::string op;
  } host;
  run("ReadVariableOp", {Tensor::ofObject(DType::Resource, make<HostObject>())}, {DType::Int32}, &host);
  EXPECT_EQ(host.op, "ReadVariableOp");
}

TEST(MovingKernel, KeepsTheCountsOfStringsRight) {
  Ref<String> text = make<String>("x");
  {
    Tensor filled =
        resultOf("Fill", DType::String, integers({2}, {2, 3}), Tensor::ofObject(DType::String, text));
    Tensor turned = resultOf("Transpose", DType::String, filled, integers({2}, {1, 0}));
    Tensor tiled = resultOf("Tile", DType::String, turned, integers({2}, {2, 2}));
    EXPECT_EQ(tiled.object(23), text.get());
  }
  EXPECT_TRUE(text->isUnique());
}

} // namespace
} // namespace tensorspool::runtime
