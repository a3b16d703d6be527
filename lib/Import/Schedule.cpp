// A list scheduler over the units of Frames.h. A unit is emitted where exactly the literals of its guard are
// known to hold. When no unit is left for the present place, an If is opened for the earliest one that waits.
// The two sides of one tf.cond so end up in one If, and a later use of their values, as by a gradient, in
// another.
#include "Frames.h"
#include "Nest.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"

#include <map>
#include <set>

namespace tensorspool::importer {

using namespace mlir;
using runtime::Code;
using Scope = Nest::Scope;

namespace {

Guard sortedGuard(Guard guard) {
  llvm::sort(guard);
  return guard;
}

/// Units of one frame that are still to be emitted.
class Agenda {
public:
  /// `members` are in the order of their positions. Edges from other units count as met.
  Agenda(const Frames& frames, std::vector<int> members) : frames_(frames), members_(std::move(members)) {
    indices_.reserve(members_.size());
    for (auto [index, unit] : llvm::enumerate(members_))
      indices_[unit] = static_cast<int>(index);
    waiting_.resize(members_.size());
    users_.resize(members_.size());
    for (auto [index, unit] : llvm::enumerate(members_)) {
      for (int before : llvm::concat<const int>(frames.units[unit].operands, frames.units[unit].controls)) {
        if (auto found = indices_.find(before); found != indices_.end()) {
          users_[found->second].push_back(index);
          ++waiting_[index];
        }
      }
      if (!waiting_[index])
        queueOf(index).insert(index);
    }
  }

  int size() const { return static_cast<int>(members_.size()); }
  int unit(int index) const { return members_[index]; }
  bool isDone(int index) const { return waiting_[index] < 0; }

  /// The earliest ready member before `limit` whose guard is `holds`.
  std::optional<int> next(const Guard& holds, int limit) const {
    auto found = ready_.find({holds, {}});
    if (found == ready_.end() || *found->second.begin() >= limit)
      return {};
    return *found->second.begin();
  }

  /// The earliest ready member before `limit` that needs a branch to be opened.
  std::optional<int> nextBranched(const Guard& holds, int limit) const {
    std::optional<int> earliest;
    for (const auto& [key, queue] : ready_)
      if (*queue.begin() < earliest.value_or(limit) && std::ranges::includes(key.first, holds))
        earliest = *queue.begin();
    return earliest;
  }

  std::set<int> readyMerges(const Guard& holds, Port predicate) const {
    auto found = ready_.find({holds, predicate});
    return found == ready_.end() ? std::set<int>() : found->second;
  }

  void markDone(int index) {
    auto queue = ready_.find(keyOf(index));
    queue->second.erase(index);
    waiting_[index] = -1;
    for (int user : users_[index])
      if (--waiting_[user] == 0)
        queueOf(user).insert(user);
    if (queue->second.empty())
      ready_.erase(queue);
  }

private:
  using Key = std::pair<Guard, std::optional<Port>>;
  Key keyOf(int index) const {
    const Unit& unit = frames_.units[members_[index]];
    return {sortedGuard(*unit.guard), unit.joins};
  }
  std::set<int>& queueOf(int index) { return ready_[keyOf(index)]; }

  const Frames& frames_;
  std::vector<int> members_, waiting_;
  std::vector<SmallVector<int, 2>> users_;
  DenseMap<int, int> indices_;
  std::map<Key, std::set<int>> ready_;
};

class Scheduler {
public:
  Scheduler(ModuleBuilder& module, const Graph& graph, func::FuncOp function)
      : module_(module), graph_(graph), frames_(graph), nest_(module, function), values_(graph.nodes.size()),
        budget_(16 * graph.nodes.size()) {
    for (BlockArgument argument : function.getArguments())
      values_[argument.getArgNumber()] = {argument};
  }

  void run() {
    for (Port result : graph_.results)
      if (frames_.outputFrame(result.node) != 0 || !frames_.guardOf(result))
        graph_.fail(graph_.nodes[result.node], Code::InvalidArgument,
                    "A tensor inside a loop, or inside a branch that is never taken, cannot be fetched");
    emitPart(frames_.frames[0], {}, nest_.top());
    nest_.finish(llvm::map_to_vector(graph_.results, [&](Port result) { return fetch(result); }));
  }

private:
  Value valueOf(Port port) const { return values_[port.node][port.index]; }
  StringRef opOf(int unit) const { return frames_.loopOf(unit) ? "" : graph_.nodes[unit].op; }
  Location locationOf(int node) {
    return tf::locationOf(nest_.top().function.getContext(), graph_.originOf(graph_.nodes[node]));
  }

  /// A tensor of a branch can be fetched whenever that branch is taken.
  Value fetch(Port result) {
    OpBuilder builder = nest_.top().builder();
    for (Literal literal : *frames_.guardOf(result)) {
      Location location = locationOf(result.node);
      Value taken = nest_.reach(valueOf(literal.predicate), nest_.top());
      if (!literal.value)
        taken = createOp(builder, location, "LogicalNot", taken, taken.getType(), {})->getResult(0);
      auto type = RankedTensorType::get({}, tf::StringType::get(builder.getContext()));
      StringRef text = "The fetched tensor has no value, because its branch was not taken";
      Value message = createConstant(builder, location, DenseElementsAttr::get(type, ArrayRef(text)));
      createOp(builder, location, "Assert", {taken, message}, {},
               {{"T", dtypeList(builder, type)},
                {"summarize", builder.getI64IntegerAttr(3)},
                {tf::kStateful, builder.getUnitAttr()}});
    }
    return nest_.reach(valueOf(result), nest_.top());
  }

  /// Emits a frame's header, or else the part of a loop that `holds` guards, with the header's values that it
  /// uses.
  void emitPart(const Frame& frame, const Guard& holds, Scope& scope) {
    auto partOf = [&](int unit) {
      Guard part;
      llvm::copy_if(*frames_.units[unit].guard, std::back_inserter(part),
                    [&](Literal literal) { return literal.predicate.node == frame.predicate; });
      return part;
    };
    std::vector<int> members;
    llvm::copy_if(frame.units, std::back_inserter(members),
                  [&](int unit) { return frames_.units[unit].guard && partOf(unit) == holds; });

    if (!holds.empty()) {
      DenseSet<int> header;
      for (std::vector<int> pending = members; !pending.empty();) {
        int unit = pending.back();
        pending.pop_back();
        for (int operand : frames_.units[unit].operands)
          if (operand != frame.predicate && frames_.units[operand].guard && partOf(operand).empty() &&
              header.insert(operand).second)
            pending.push_back(operand);
      }
      std::vector<int> again;
      llvm::copy_if(frame.units, std::back_inserter(again), [&](int unit) { return header.contains(unit); });
      for (int unit : again)
        if (const Frame* loop = frames_.loopOf(unit);
            loop ? loop->isStateful : graph_.nodes[unit].isStateful())
          graph_.fail(graph_.nodes[loop ? loop->predicate : unit], Code::Unimplemented,
                      "A stateful op of a loop's condition gives a value to the loop's body or results");
      emitAll(std::move(again), {}, scope);
      OpBuilder builder = scope.builder();
      auto type = RankedTensorType::get({}, builder.getI1Type());
      values_[frame.predicate] = {
          createConstant(builder, locationOf(frame.predicate), DenseElementsAttr::get(type, holds[0].value))};
    }
    emitAll(std::move(members), holds, scope);
  }

  void emitAll(std::vector<int> members, const Guard& holds, Scope& scope) {
    Agenda agenda(frames_, std::move(members));
    emitReady(agenda, holds, agenda.size(), scope);
    for (int index = 0; index < agenda.size(); ++index)
      runtime::require(agenda.isDone(index), "The graph's control flow has no structured form");
  }

  void emitReady(Agenda& agenda, const Guard& holds, int limit, Scope& scope) {
    while (true) {
      if (std::optional<int> index = agenda.next(holds, limit)) {
        emitUnit(agenda.unit(*index), scope);
        agenda.markDone(*index);
      } else if (std::optional<int> branched = agenda.nextBranched(holds, limit)) {
        emitBranch(agenda, *branched, holds, limit, scope);
      } else {
        return;
      }
    }
  }

  void emitBranch(Agenda& agenda, int first, const Guard& holds, int limit, Scope& scope) {
    const Unit& opener = frames_.units[agenda.unit(first)];
    auto unknown =
        llvm::find_if(*opener.guard, [&](Literal literal) { return !llvm::is_contained(holds, literal); });
    Port predicate = unknown != opener.guard->end() ? unknown->predicate : *opener.joins;
    auto isAbout = [&](Literal literal) { return literal.predicate == predicate; };

    // Stop where the program goes on after this branch, or else a later one on the same predicate is cut in
    // two.
    int end = first + 1;
    for (; end < limit; ++end) {
      int unit = agenda.unit(end);
      if (!agenda.isDone(end) && opOf(unit) != "Switch" && opOf(unit) != "Merge" &&
          llvm::none_of(*frames_.units[unit].guard, isAbout))
        break;
    }

    runtime::require(!values_[predicate.node].empty() && llvm::none_of(holds, isAbout),
                     "The graph's control flow has no structured form");
    Nest::Construct& branch = nest_.addBranch(scope, valueOf(predicate), locationOf(predicate.node));
    for (bool side : {true, false}) {
      Guard inner = holds;
      inner.push_back({predicate, side});
      emitReady(agenda, sortedGuard(inner), end, branch.scopes[side]);
    }
    for (int index : agenda.readyMerges(holds, predicate)) {
      emitMerge(agenda.unit(index), branch);
      agenda.markDone(index);
    }
  }

  void emitMerge(int merge, Nest::Construct& branch) {
    const Node& node = graph_.nodes[merge];
    Value values[2], positions[2];
    for (auto [position, input] : llvm::enumerate(node.inputs)) {
      if (const Guard* guard = frames_.guardOf(input)) {
        bool side = llvm::is_contained(*guard, Literal{*frames_.units[merge].joins, true});
        OpBuilder builder = branch.scopes[side].builder();
        values[side] = valueOf(input);
        positions[side] = createConstant(builder, locationOf(merge), static_cast<int32_t>(position));
      }
    }
    values_[merge] = {nest_.join(branch, values[0], values[1], node.types[0]),
                      nest_.join(branch, positions[0], positions[1], node.types[1])};
  }

  void emitLoop(const Frame& frame, Scope& scope) {
    auto input = [&](int node) { return valueOf(graph_.nodes[node].inputs[0]); };
    SmallVector<Value> firstValues;
    SmallVector<Type> types;
    for (int merge : frame.variables) {
      firstValues.push_back(input(frames_.inputFrom(merge, "Enter")->node));
      types.push_back(graph_.nodes[merge].types[0]);
    }
    Nest::Construct& loop = nest_.addLoop(scope, firstValues, types, locationOf(frame.predicate));
    auto emitWith = [&](ValueRange variables, const Guard& holds, Scope& place) {
      for (auto [merge, value] : llvm::zip(frame.variables, variables))
        values_[merge] = {value};
      emitPart(frame, holds, place);
    };

    Port predicate{frame.predicate, 0};
    auto& [condition, body] = loop.scopes;
    emitWith(condition.function.front().getArguments(), {}, condition);
    condition.results.push_back(nest_.reach(valueOf(predicate), condition));
    emitWith(body.function.front().getArguments(), {{predicate, true}}, body);
    for (int merge : frame.variables)
      body.results.push_back(nest_.reach(valueOf(*frames_.inputFrom(merge, "NextIteration")), body));
    emitWith(loop.results, {{predicate, false}}, scope);
  }

  void emitUnit(int unit, Scope& scope) {
    // A loop's header may be emitted three times, and so may the loops in it.
    if (budget_-- == 0)
      fail(Code::Unimplemented, "Loops nest too deep inside the conditions of other loops");
    if (const Frame* loop = frames_.loopOf(unit))
      return emitLoop(*loop, scope);
    const Node& node = graph_.nodes[unit];
    if (unit < graph_.argumentCount || node.op == "NoOp" || node.op == "ControlTrigger" ||
        (node.op == "Merge" && frames_.inputFrom(unit, "NextIteration")))
      return;

    OpBuilder builder = scope.builder();
    if (node.op == "Merge") {
      const Port* live = llvm::find_if(node.inputs, [&](Port input) { return frames_.guardOf(input); });
      values_[unit] = {valueOf(*live), createConstant(builder, locationOf(unit),
                                                      static_cast<int32_t>(live - node.inputs.begin()))};
    } else if (node.op == "Exit" && node.attributes.get(kChecked)) {
      // TensorFlow computes a loop variable that a node waits for, and so raises its errors.
      Value last = nest_.reach(valueOf(node.inputs[0]), scope);
      values_[unit] = createOp(builder, locationOf(unit), "Identity", last, last.getType(), node.attributes)
                          ->getResults();
    } else if (llvm::is_contained({"Switch", "Enter", "Exit", "NextIteration", "LoopCond"}, node.op)) {
      values_[unit].assign(node.types.size(), valueOf(node.inputs[0]));
    } else {
      auto operands =
          llvm::map_to_vector(node.inputs, [&](Port input) { return nest_.reach(valueOf(input), scope); });
      values_[unit] = module_.addNode(builder, graph_, node, operands);
    }
  }

  ModuleBuilder& module_;
  const Graph& graph_;
  Frames frames_;
  Nest nest_;
  std::vector<SmallVector<Value, 1>> values_;
  size_t budget_;
};

} // namespace

void schedule(ModuleBuilder& module, const Graph& graph, func::FuncOp function) {
  Scheduler(module, graph, function).run();
}

} // namespace tensorspool::importer
