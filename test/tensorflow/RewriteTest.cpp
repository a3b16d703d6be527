// The graph optimizer, without TensorFlow. The graphs are those of a Session, written in a short form.
#include "tensorspool/TensorFlow/Rewrite.h"
#include "tensorspool/Proto/Message.h"
#include "tensorspool/TensorFlow/Source.h"

#include <gtest/gtest.h>
#include <llvm/ADT/StringExtras.h>

#include <random>
#include <set>

namespace tensorspool::optimizer {
namespace {

using namespace proto;
using Names = std::vector<std::string>;

constexpr char kFloat[] = "attr { key: 'T' value { type: DT_FLOAT } }";

class Graph {
public:
  std::string device = "CPU:0";
  runtime::Shape shape = {16};

  std::string add(const std::string& name, const std::string& op, const Names& inputs,
                  const std::string& rest = kFloat) {
    std::string text =
        "node { name: '" + name + "' op: '" + op + "' device: '" + Policy().host + "/device:" + device + "' ";
    for (const std::string& input : inputs)
      text += "input: '" + input + "' ";
    nodes_.push_back(text + rest + " }");
    return name;
  }

  std::string feed(const std::string& name) {
    return add(name, "Placeholder", {}, "attr { key: 'dtype' value { type: DT_FLOAT } }");
  }

  std::string chain(const std::string& name, std::string x, int count, const std::string& op = "Sin") {
    for (int index = 0; index < count; ++index)
      x = add(name + std::to_string(index), op, op == "MatMul" ? Names{x, x} : Names{x});
    return x;
  }

  /// Runs `count` ops at each step for as long as a fed flag says.
  std::string loop(const std::string& name, const std::string& x, int count, const std::string& op = "Sin") {
    std::string frame = "attr { key: 'frame_name' value { s: '" + name + "' } }";
    add(name + "/flag", "Placeholder", {}, "attr { key: 'dtype' value { type: DT_BOOL } }");
    add(name + "/goes", "Enter", {name + "/flag"},
        frame + "attr { key: 'T' value { type: DT_BOOL } } attr { key: 'is_constant' value { b: true } }");
    add(name + "/merge", "Merge", {add(name + "/enter", "Enter", {x}, frame + kFloat), name + "/next"},
        kFloat + std::string("attr { key: 'N' value { i: 2 } }"));
    add(name + "/switch", "Switch",
        {name + "/merge", add(name + "/LoopCond", "LoopCond", {name + "/goes"}, "")});
    add(name + "/next", "NextIteration", {chain(name + "/op", name + "/switch:1", count, op)});
    return add(name + "/exit", "Exit", {name + "/switch"});
  }

  std::string python(const std::string& name, const std::string& x) {
    return add(name, "PyFunc", {x},
               "attr { key: 'token' value { s: 't' } } attr { key: 'Tin' value { list { type: DT_FLOAT } } }"
               "attr { key: 'Tout' value { list { type: DT_FLOAT } } }");
  }

  void shuffle() { std::ranges::shuffle(nodes_, std::mt19937(1)); } // NOLINT(bugprone-random-generator-seed)

  Outcome rewritten(const Names& fetched, const Policy& policy = {}, bool compiles = true) const {
    std::string graph = fromText("GraphDef", llvm::join(nodes_, "\n"));
    auto shapesOf = [&](const std::string& node) {
      bool isFlag = node.ends_with("flag") || node.ends_with("goes");
      return std::vector{isFlag ? runtime::Shape() : shape};
    };
    auto compile = [&](const PartSource& part) {
      runtime::require(compiles, "beyond us");
      interop::Source source(part.graph, part.ops, part.interface);
      return CompileReport{
          .arguments = std::vector(source.signature.feeds.size(), ArgumentUse::Value),
          .resultElements = std::vector<std::vector<runtime::TensorType>>(source.signature.fetches.size())};
    };
    return rewrite({graph, fetched, fetched, [](auto&) { return std::string(); }, shapesOf, compile}, policy);
  }

private:
  Names nodes_;
};

/// The ops of a graph, but for its feeds, each with its device.
std::multiset<std::string> opsOf(const Outcome& outcome) {
  std::multiset<std::string> ops;
  for (Message node : Message(outcome.graph).messages(GraphDef::node))
    if (node.bytes(NodeDef::op) != "Placeholder")
      ops.insert(std::string(node.bytes(NodeDef::op)) + " " +
                 llvm::StringRef(node.bytes(NodeDef::device)).split("device:").second.str());
  return ops;
}

TEST(Rewrite, ALoopAndTheOpsAroundItBecomeOneOp) {
  Graph graph;
  Outcome outcome = graph.rewritten(
      {graph.chain("after", graph.loop("loop", graph.chain("before", graph.feed("x"), 2), 3), 2)});
  EXPECT_EQ(opsOf(outcome), (std::multiset<std::string>{"Identity CPU:0", "StatefulTensorspoolCall CPU:0"}));
  EXPECT_TRUE(outcome.reasons.empty());
}

TEST(Rewrite, TheOrderOfNodesChangesNoPart) {
  Graph graph;
  std::string x = graph.feed("x");
  Names fetched{graph.loop("a", x, 3), graph.chain("b", x, 4), graph.loop("c", x, 2)};
  Outcome first = graph.rewritten(fetched);
  graph.shuffle();
  ASSERT_EQ(first.parts.size(), 1);
  EXPECT_EQ(graph.rewritten(fetched).parts, first.parts);
}

TEST(Rewrite, AnOpOfTensorFlowsPartsTheLoopsAroundIt) {
  Graph graph;
  Outcome outcome =
      graph.rewritten({graph.loop("b", graph.python("call", graph.loop("a", graph.feed("x"), 3)), 3)});
  EXPECT_EQ(outcome.parts.size(), 2);
  EXPECT_TRUE(opsOf(outcome).contains("PyFunc CPU:0"));
}

TEST(Rewrite, LoopsThatWaitForDifferentOpsStayApart) {
  Graph graph;
  std::string x = graph.feed("x");
  Names fetched{graph.loop("a", graph.python("first", x), 3), graph.loop("b", graph.python("second", x), 3)};
  EXPECT_EQ(graph.rewritten(fetched).parts.size(), 2);
}

TEST(Rewrite, AGraphWithoutALoopWaitsForItsCalls) {
  Graph graph;
  Names fetched{graph.chain("op", graph.feed("x"), 50)};
  int64_t calls = graph.rewritten(fetched).callsToPay;
  ASSERT_GT(calls, 1);
  EXPECT_TRUE(graph.rewritten(fetched, {.calls = calls - 1}).graph.empty());
  EXPECT_EQ(graph.rewritten(fetched, {.calls = calls}).parts.size(), 1);
}

TEST(Rewrite, ALoopOfLargeKernelsIsTakenOnlyByForce) {
  Graph graph;
  graph.shape = {512, 512};
  Names fetched{graph.loop("loop", graph.feed("x"), 2, "Cholesky")};
  Outcome outcome = graph.rewritten(fetched);
  EXPECT_TRUE(outcome.graph.empty());
  EXPECT_TRUE(outcome.reasons.at(0).starts_with("the loop 'loop': its time is in large kernels"));
  EXPECT_EQ(graph.rewritten(fetched, {.forces = true}).parts.size(), 1);
}

TEST(Rewrite, ALoopOfLargeProductsIsTaken) {
  Graph graph;
  graph.shape = {512, 512};
  EXPECT_EQ(graph.rewritten({graph.loop("loop", graph.feed("x"), 2, "MatMul")}).parts.size(), 1);
}

TEST(Rewrite, OnlyANarrowLoopThatNobodyPlacedLeavesTheGpu) {
  Graph graph;
  graph.device = "GPU:0";
  Names fetched{graph.loop("loop", graph.feed("x"), 3)};
  EXPECT_TRUE(
      opsOf(graph.rewritten(fetched, {.movesLoops = true})).contains("StatefulTensorspoolCall CPU:0"));
  EXPECT_TRUE(graph.rewritten(fetched).graph.empty());
  graph.shape = {1 << 20};
  EXPECT_TRUE(graph.rewritten(fetched, {.movesLoops = true}).graph.empty());
}

TEST(Rewrite, TheDevicesOfAnotherProcessAreLeftAlone) {
  Graph graph;
  Names fetched{graph.loop("loop", graph.feed("x"), 3)};
  EXPECT_TRUE(
      graph.rewritten(fetched, {.movesLoops = true, .host = "/job:chief/replica:0/task:0"}).graph.empty());
}

TEST(Rewrite, WhatTheCompilerTurnsDownStaysWithTensorFlow) {
  Graph graph;
  Outcome outcome = graph.rewritten({graph.loop("loop", graph.feed("x"), 3)}, {}, /*compiles=*/false);
  EXPECT_TRUE(outcome.graph.empty());
  EXPECT_EQ(outcome.reasons, Names{"the loop 'loop': beyond us"});
}

} // namespace
} // namespace tensorspool::optimizer
