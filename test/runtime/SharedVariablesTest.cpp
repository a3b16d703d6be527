#include "tensorspool/runtime/SharedVariables.h"

#include <gtest/gtest.h>

#include <map>
#include <thread>

namespace tensorspool::runtime {
namespace {

Tensor integers(const Shape& shape, std::vector<int64_t> values) {
  return Tensor::ofIntegers(DType::Int64, shape, values);
}

std::vector<Tensor> runKernel(const Site& site, std::vector<Tensor> inputs, Host* host = nullptr) {
  std::vector<Tensor*> pointers;
  pointers.reserve(inputs.size());
  for (Tensor& input : inputs)
    pointers.push_back(&input);
  std::vector<Tensor> outputs(site.resultTypes.size());
  KernelCall call(site, pointers, 0, outputs, nullptr, host);
  findKernel(site.origin.op)->run(call);
  return outputs;
}

Site siteOf(const char* op, size_t results = 0) {
  return {.origin = {op}, .resultTypes = std::vector(results, DType::Int64)};
}

/// Stands for TensorFlow, with one variable: each op on it is atomic, and no more than that.
class Owner final : public Host {
public:
  explicit Owner(Tensor value)
      : type{value.dtype(), value.shape()},
        handle(Tensor::ofObject(DType::Resource, make<Variable>(std::move(value)))) {}

  void run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) override {
    std::scoped_lock lock(mutex_);
    ++counts[site.origin.op];
    if (findKernel(site.origin.op))
      std::ranges::move(
          runKernel(siteOf(site.origin.op.c_str(), outputs.size()), {inputs.begin(), inputs.end()}),
          outputs.begin());
  }
  std::vector<int64_t> value() const { return handle.object<Variable>()->value.integers(); }

  const TensorType type;
  const Tensor handle;
  VariableHabits habits;
  std::map<std::string, int> counts;

private:
  std::mutex mutex_;
};

/// What generated code does between the start of a call and its end.
class Call {
public:
  explicit Call(Owner& owner, bool takesTurn = false)
      : variables_(owner), handle_(variables_.add(owner.handle, reinterpret_cast<uintptr_t>(&owner),
                                                  owner.type, true, owner.habits)) {
    if (takesTurn)
      variables_.takeTurn(interrupt_);
  }
  ~Call() { callBack(); }

  std::vector<Tensor> run(const Site& site, std::vector<Tensor> inputs = {}) {
    inputs.insert(inputs.begin(), handle_);
    return runKernel(site, std::move(inputs), &variables_);
  }
  Tensor read() { return run(siteOf("ReadVariableOp", 1))[0]; }
  void callBack() { variables_.run(siteOf("EagerPyFunc"), {}, {}); }

  /// As a loop does that read `value` before it began.
  bool mayGoOnWith(const Tensor& value) { return run(betweenSteps_, {handle_, value})[0].integer() > 0; }

private:
  const Site betweenSteps_ = [] {
    Site site = siteOf("_BetweenSteps", 1);
    site.attributes.set("keeps_turn", {false});
    return site;
  }();
  std::atomic<bool> interrupt_ = false;
  SharedVariables variables_;
  Tensor handle_;
};

void onThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index)
    threads.emplace_back(work, index);
}

TEST(SharedVariables, NoIncrementIsLost) {
  Owner owner(integers({2}, {0, 0}));
  onThreads(4, [&](int thread) {
    for (int round = 0; round < 100; ++round) {
      Call call(owner);
      for (int step = 0; step < 50; ++step) {
        call.run(siteOf("AssignAddVariableOp"), {integers({2}, {1, 2})});
        call.run(siteOf("ResourceScatterSub"), {integers({1}, {1}), integers({1}, {thread})});
      }
    }
  });
  EXPECT_EQ(owner.value(), (std::vector<int64_t>{20000, 10000}));
}

TEST(SharedVariables, WritesToDifferentElementsAllStay) {
  Owner owner(integers({3}, {0, 0, 0}));
  onThreads(3, [&](int thread) {
    for (int64_t round = 0; round < 100; ++round) {
      Call call(owner);
      for (int64_t step = 1; step <= 10; ++step)
        call.run(siteOf("ResourceScatterUpdate"),
                 {integers({1}, {thread}), integers({1}, {10 * round + step})});
    }
  });
  EXPECT_EQ(owner.value(), (std::vector<int64_t>{1000, 1000, 1000}));
}

TEST(SharedVariables, CallsThatTakeTurnsAreAtomic) {
  Owner owner(integers({}, {0}));
  onThreads(4, [&](int) {
    for (int round = 0; round < 200; ++round) {
      Call call(owner, /*takesTurn=*/true);
      for (int step = 0; step < 5; ++step)
        call.run(siteOf("AssignVariableOp"), {integers({}, {call.read().integer() + 1})});
    }
  });
  EXPECT_EQ(owner.value()[0], 4000);
}

TEST(SharedVariables, ALoopSharesItsTurnAndSeesWhatWasWritten) {
  Owner owner(integers({}, {0}));
  std::jthread other;
  Call waiting(owner, /*takesTurn=*/true);
  Tensor first = waiting.read();
  other = std::jthread(
      [&] { Call(owner, /*takesTurn=*/true).run(siteOf("AssignVariableOp"), {integers({}, {7})}); });
  while (waiting.mayGoOnWith(first))
    continue;
  EXPECT_EQ(waiting.read().integer(), 7);
}

TEST(SharedVariables, AnEarlierReadKeepsItsValue) {
  Owner owner(integers({}, {1}));
  Call call(owner);
  std::vector<Tensor> reads;
  for (int step = 0; step < 4; ++step) {
    reads.push_back(call.read());
    call.run(siteOf("AssignAddVariableOp"), {integers({}, {1})});
  }
  call.callBack();
  EXPECT_EQ(owner.value()[0], 5);
  for (int step = 0; step < 4; ++step)
    EXPECT_EQ(reads[step].integer(), step + 1);
}

TEST(SharedVariables, RowsOfALargeVariableAreUpdatedAndReadWithoutTheRest) {
  Owner owner(Tensor::zeros(DType::Int64, {100'000}));
  const std::byte* memory = owner.handle.object<Variable>()->value.data();
  Call call(owner);
  for (int64_t step = 1; step <= 3; ++step) {
    call.run(siteOf("ResourceScatterAdd"), {integers({1}, {9}), integers({1}, {1})});
    EXPECT_EQ(call.run(siteOf("ResourceGather", 1), {integers({1}, {9})})[0].integer(), step);
  }
  EXPECT_EQ(owner.counts["ReadVariableOp"], 0);
  EXPECT_EQ(owner.handle.object<Variable>()->value.data(), memory);
}

TEST(SharedVariables, ALoopCostsFewOpsOfTheOwner) {
  Owner owner(integers({}, {0}));
  Call call(owner);
  for (int step = 0; step < 10'000; ++step)
    call.run(siteOf("AssignAddVariableOp"), {integers({}, {1})});
  EXPECT_LT(owner.counts["AssignAddVariableOp"], 1000);
}

TEST(SharedVariables, NoTwoDrawsOverlap) {
  Owner owner(integers({3}, {0, 0, 9}));
  std::vector<std::pair<int64_t, int64_t>> positions[3], all;
  onThreads(3, [&](int thread) {
    for (int round = 0; round < 30; ++round) {
      Call call(owner);
      for (int step = 0; step < 64 + (round * 37 + thread) % 50; ++step) {
        Tensor state = call.run(siteOf("RngReadAndSkip", 1), {integers({}, {1}), integers({}, {1})})[0];
        positions[thread].emplace_back(state.integer(0), state.integer(1));
      }
    }
  });
  for (const auto& some : positions)
    all.insert(all.end(), some.begin(), some.end());
  std::ranges::sort(all);
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
}

} // namespace
} // namespace tensorspool::runtime
