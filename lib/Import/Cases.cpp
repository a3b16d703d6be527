#include "Cases.h"

#include "tensorspool/Dialect/TF/RuntimeValues.h"

#include <mlir/IR/Builders.h>

namespace tensorspool::importer {

using namespace mlir;

namespace {

const OpSignature kStatelessOp;

class Chainer {
public:
  explicit Chainer(Graph& graph) : graph_(graph) {}

  std::map<Port, Port> run() {
    int count = static_cast<int>(graph_.nodes.size());
    for (int index = 0; index < count; ++index)
      if (graph_.nodes[index].op == "_SwitchN")
        chainSwitch(index);
    for (int index = 0; index < count && !moved_.empty(); ++index) {
      for (Port& input : graph_.nodes[index].inputs)
        input = moved_.contains(input) ? moved_[input] : input;
      while (graph_.nodes[index].op == "Merge" && graph_.nodes[index].inputs.size() > 2)
        mergeLastTwo(index);
    }
    return std::move(moved_);
  }

private:
  int add(int original, StringRef op, ArrayRef<Port> inputs, ArrayRef<Type> types,
          NamedAttrList attributes = {}) {
    const Node& from = graph_.nodes[original];
    graph_.nodes.push_back({from.name,
                            op,
                            &kStatelessOp,
                            std::move(attributes),
                            llvm::to_vector<3>(inputs),
                            {},
                            llvm::to_vector<1>(types),
                            from.position});
    return static_cast<int>(graph_.nodes.size()) - 1;
  }

  /// The switches of one case must share their predicates.
  Port isChosen(int original, Port selector, int32_t branch) {
    auto [known, isNew] = predicates_.try_emplace({selector, branch});
    if (isNew) {
      Builder builder(graph_.typeOf(selector).getContext());
      auto integer = RankedTensorType::get({}, builder.getI32Type());
      auto dtype = TypeAttr::get(builder.getI32Type());
      int number =
          add(original, "Const", {}, {integer},
              ArrayRef<NamedAttribute>{{"dtype", dtype}, {"value", DenseElementsAttr::get(integer, branch)}});
      graph_.nodes[number].controls = {selector.node};
      known->second = {add(
          original, "Equal", {selector, {number, 0}}, {RankedTensorType::get({}, builder.getI1Type())},
          ArrayRef<NamedAttribute>{{"T", dtype}, {"incompatible_shape_error", builder.getBoolAttr(true)}})};
    }
    return known->second;
  }

  /// An index that is out of range takes the last branch.
  void chainSwitch(int index) {
    Node original = graph_.nodes[index];
    Type type = original.types[0];
    int last = static_cast<int>(original.types.size()) - 1;
    Port rest{index, 0};
    for (int branch = 0; branch < last; ++branch) {
      int next = add(index, "Switch", {rest, isChosen(index, original.inputs[1], branch)}, {type, type});
      moved_[{index, branch}] = {next, 1};
      rest = {next, 0};
    }
    moved_[{index, last}] = rest;
    Node& node = graph_.nodes[index];
    node.op = "Identity";
    node.inputs.truncate(1);
    node.types.truncate(1);
  }

  void mergeLastTwo(int index) {
    Node original = graph_.nodes[index];
    int inner = add(index, "Merge", ArrayRef(original.inputs).take_back(2), original.types);
    graph_.nodes[index].inputs.pop_back();
    graph_.nodes[index].inputs.back() = {inner, 0};
  }

  Graph& graph_;
  std::map<Port, Port> moved_;
  std::map<std::pair<Port, int32_t>, Port> predicates_;
};

} // namespace

std::map<Port, Port> chainCases(Graph& graph) { return Chainer(graph).run(); }

} // namespace tensorspool::importer
