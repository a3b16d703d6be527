// What the kernels that compute cost, and what they leave alone. Their values are tested against TensorFlow.
#include "tensorspool/runtime/Kernel.h"

#include <gtest/gtest.h>

namespace tensorspool::runtime {
namespace {

Tensor vectorOf(std::initializer_list<float> values) {
  Tensor tensor(DType::Float32, {static_cast<int64_t>(values.size())});
  std::ranges::copy(values, tensor.data<float>());
  return tensor;
}

std::vector<float> valuesOf(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

Tensor run(const std::string& op, std::vector<Tensor*> inputs, uint64_t donated = 0,
           const Attributes& attributes = {}) {
  Site site{.origin = {op}, .attributes = attributes, .resultTypes = {DType::Float32}};
  Tensor result;
  KernelCall call(site, inputs, donated, {&result, 1});
  findKernel(op)->run(call);
  return result;
}

TEST(ComputeKernel, WritesOverADeadOperand) {
  Tensor scalar = vectorOf({10}), x = vectorOf({1, 2, 3});
  int64_t before = counters().allocations;
  Tensor difference = run("Sub", {&scalar, &x}, 0b11);
  EXPECT_EQ(valuesOf(difference), (std::vector<float>{9, 8, 7}));
  Tensor probabilities = run("Softmax", {&difference}, 0b1);
  EXPECT_NEAR(probabilities.data<float>()[0], 0.66524096, 1e-6);
  EXPECT_EQ(counters().allocations, before);
}

TEST(ComputeKernel, TakesOneDeadTensorAsBothOperands) {
  Tensor x = vectorOf({1, 2, 3});
  EXPECT_EQ(valuesOf(run("Mul", {&x, &x}, 0b11)), (std::vector<float>{1, 4, 9}));
}

TEST(ComputeKernel, LeavesMemoryThatOthersSee) {
  Tensor live = vectorOf({1, 2}), shared = live;
  std::vector<float> stack{1, 2};
  Tensor borrowed(DType::Float32, {2}, {}, stack.data());
  EXPECT_EQ(valuesOf(run("Neg", {&shared}, 0b1)), (std::vector<float>{-1, -2}));
  shared = {};
  EXPECT_EQ(valuesOf(run("Neg", {&live})), (std::vector<float>{-1, -2}));
  EXPECT_EQ(valuesOf(run("Neg", {&borrowed}, 0b1)), (std::vector<float>{-1, -2}));
  EXPECT_EQ(valuesOf(live), (std::vector<float>{1, 2}));
  EXPECT_EQ(stack, (std::vector<float>{1, 2}));
}

TEST(ComputeKernel, EinsumReadsEvenlySpacedOperandsWhereTheyAre) {
  Tensor query = Tensor::zeros(DType::Float32, {4, 8}), keys = Tensor::zeros(DType::Float32, {5, 4, 8});
  Attributes attributes;
  attributes.set("equation", {std::string("hd,thd->ht")});
  int64_t start = counters().allocations;
  Tensor likeTheResult(DType::Float32, {4, 5});
  int64_t before = counters().allocations;
  EXPECT_EQ(run("Einsum", {&query, &keys}, 0, attributes).shape(), likeTheResult.shape());
  EXPECT_EQ(counters().allocations - before, before - start);
}

TEST(ComputeKernel, RefusesOperandsOfDifferentTypes) {
  Tensor x = vectorOf({1, 2}), bytes = Tensor::zeros(DType::Bool, {2});
  EXPECT_THROW(run("AddV2", {&x, &bytes}), Error);
  EXPECT_THROW(run("Less", {&x, &x}), Error); // Its result is not float32.
}

} // namespace
} // namespace tensorspool::runtime
