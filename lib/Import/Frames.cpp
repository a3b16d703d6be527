#include "Frames.h"

namespace tensorspool::importer {

Frames::Frames(const Graph& graph)
    : frames(1), units(graph.nodes.size()), graph_(graph), switchGuards_(graph.nodes.size()),
      sources_(graph.nodes.size()) {
  assignFrames();
  connectUnits();
  for (int unit : sorted()) {
    units[unit].guard = findGuard(unit);
    frames[units[unit].frame].units.push_back(unit);
  }
  for (Frame& frame : frames)
    llvm::sort(frame.units, [&](int a, int b) {
      return std::pair(units[a].position, a) < std::pair(units[b].position, b);
    });
  for (const Frame& loop : llvm::drop_begin(frames))
    if (runs(loop))
      checkLoop(loop);
}

const Guard* Frames::guardOf(Port port) const {
  return is(port.node, "Switch") ? switchGuards_[port.node][port.index] : units[unitOf(port.node)].guard;
}

int Frames::outputFrame(int node) const {
  return is(node, "Exit") ? frames[units[node].frame].parent : units[node].frame;
}

std::optional<Port> Frames::inputFrom(int merge, llvm::StringRef op) const {
  for (Port input : graph_.nodes[merge].inputs)
    if (is(input.node, op))
      return input;
  return {};
}

const Frame* Frames::loopOf(int unit) const {
  int loop = unit - static_cast<int>(graph_.nodes.size());
  return loop < 0 ? nullptr : &frames[loop + 1];
}

void Frames::check(bool condition, int unit, std::string_view fault) const {
  if (!condition)
    graph_.fail(graph_.nodes[loopOf(unit) ? loopOf(unit)->enters[0] : unit], runtime::Code::InvalidArgument,
                fault);
}

std::vector<int> Frames::sorted() const {
  std::vector<int> order, waiting(units.size());
  std::vector<llvm::SmallVector<int, 2>> users(units.size());
  for (auto [index, unit] : llvm::enumerate(units)) {
    for (int before : llvm::concat<const int>(unit.operands, unit.controls)) {
      users[before].push_back(index);
      ++waiting[index];
    }
    if (!waiting[index])
      order.push_back(index);
  }
  for (size_t next = 0; next < order.size(); ++next)
    for (int user : users[order[next]])
      if (--waiting[user] == 0)
        order.push_back(user);
  for (auto [index, count] : llvm::enumerate(waiting))
    check(count == 0, index, "The graph has a cycle that is not a loop");
  return order;
}

void Frames::assignFrames() {
  for (auto [node, unit] : llvm::zip(graph_.nodes, units)) {
    unit.position = node.position;
    unit.controls.assign(node.controls);
    for (Port input : node.inputs)
      if (node.op != "Merge" || !is(input.node, "NextIteration"))
        unit.operands.push_back(input.node);
  }
  llvm::DenseMap<std::pair<int, mlir::Attribute>, int> loops;
  for (int index : sorted()) {
    const Node& node = graph_.nodes[index];
    Unit& unit = units[index];
    for (auto [count, before] : llvm::enumerate(llvm::concat<int>(unit.operands, unit.controls))) {
      check(count == 0 || outputFrame(before) == unit.frame, index,
            "The node's inputs come from different loops. A tensor inside a loop cannot be fed");
      check(!is(before, "NextIteration"), index, "Only a Merge may follow a NextIteration");
      unit.frame = outputFrame(before);
    }
    if (node.op == "Enter") {
      auto [loop, isNew] = loops.try_emplace({unit.frame, node.attributes.get("frame_name")}, frames.size());
      if (isNew)
        frames.push_back({.parent = unit.frame, .depth = frames[unit.frame].depth + 1});
      unit.frame = loop->second;
      frames[unit.frame].enters.push_back(index);
      check(frames[unit.frame].depth < kMaxNesting, index, "Loops nest too deep");
    }
    Frame& frame = frames[unit.frame];
    if (node.op == "Exit" || node.op == "LoopCond" || node.op == "NextIteration" || isVariable(index))
      check(unit.frame > 0, index, "The node is not inside a loop. A tensor inside a loop cannot be fed");
    if (node.op == "LoopCond")
      check(std::exchange(frame.predicate, index) < 0, index, "The loop has two predicates");
    for (Port input : node.inputs)
      check(input.index == 0 || !isVariable(input.node), index,
            "The index of a loop's Merge is not supported");
    if (isVariable(index))
      frame.variables.push_back(index);
    for (int outer = unit.frame; node.isStateful() && outer > 0; outer = frames[outer].parent)
      frames[outer].isStateful = true;
  }
}

/// Makes each loop one unit, which takes what its Enter nodes take and gives what its Exit nodes give.
void Frames::connectUnits() {
  for (Frame& loop : llvm::drop_begin(frames)) {
    loop.unit = static_cast<int>(units.size());
    Unit whole{.frame = loop.parent};
    for (int enter : loop.enters) {
      whole.operands.append(std::exchange(units[enter].operands, {}));
      whole.controls.append(std::exchange(units[enter].controls, {loop.unit}));
    }
    units.push_back(std::move(whole));
    check(loop.predicate >= 0, loop.unit,
          "The loop has no predicate. A tensor inside a loop cannot be fed or fetched");
    units.back().position = units[loop.predicate].position;
    llvm::sort(loop.variables);
  }
  for (Unit& unit : units)
    for (int& before : llvm::concat<int>(unit.operands, unit.controls))
      before = loopOf(before) ? before : unitOf(before);
}

const Guard* Frames::intern(Guard guard, int unit) {
  check(guard.size() < kMaxNesting, unit, "Branches nest too deep");
  return &guards_.emplace_back(std::move(guard));
}

const Guard* Frames::both(const Guard* a, const Guard* b, int unit) {
  if (!a || !b || a->empty())
    return a ? b : nullptr;
  Guard added;
  for (Literal literal : *b) {
    if (llvm::is_contained(*a, Literal{literal.predicate, !literal.value}))
      return nullptr;
    if (!llvm::is_contained(*a, literal))
      added.push_back(literal);
  }
  if (added.empty())
    return a;
  added.insert(added.begin(), a->begin(), a->end());
  return intern(std::move(added), unit);
}

/// The gradient of a loop in a branch switches on that branch's predicate again, which is then no news.
const Guard* Frames::guardFor(Literal literal, int unit) {
  for (int frame = units[unit].frame; frame > 0; frame = frames[frame].parent)
    if (const Guard* outer = units[frames[frame].unit].guard)
      for (Literal known : *outer)
        if (known.predicate == literal.predicate)
          return known == literal ? &guards_.front() : nullptr;
  return intern({literal}, unit);
}

const Guard* Frames::findGuard(int unit) {
  const Guard* guard = &guards_.front();
  for (int control : units[unit].controls)
    guard = both(guard, units[control].guard, unit);
  if (const Frame* loop = loopOf(unit)) {
    for (int enter : loop->enters)
      guard = both(guard, guardOf(graph_.nodes[enter].inputs[0]), unit);
    return guard;
  }

  const Node& node = graph_.nodes[unit];
  auto source = [&](Port port) { return sources_[port.node].node < 0 ? port : sources_[port.node]; };
  if (node.op == "Enter") {
    sources_[unit] = source(node.inputs[0]);
    return &guards_.front();
  }
  if (node.op == "Merge")
    return isVariable(unit) ? &guards_.front() : findMergeGuard(unit);
  if (node.op == "ControlTrigger") {
    // It runs after whichever branches were taken, but still in the part of the loop that they are in.
    for (int control : units[unit].controls)
      for (Literal literal : units[control].guard ? *units[control].guard : Guard())
        if (literal.predicate.node == frames[units[unit].frame].predicate)
          return intern({literal}, unit);
    return &guards_.front();
  }

  for (Port input : node.inputs)
    guard = both(guard, guardOf(input), unit);
  if (node.op == "Identity" || node.op == "Switch")
    sources_[unit] = source(node.inputs[0]);
  if (node.op == "Switch")
    for (bool value : {false, true})
      switchGuards_[unit][value] = both(guard, guardFor({source(node.inputs[1]), value}, unit), unit);
  return guard;
}

const Guard* Frames::findMergeGuard(int merge) {
  llvm::SmallVector<Port, 2> live;
  for (Port input : graph_.nodes[merge].inputs)
    if (guardOf(input) && (live.empty() || input != live[0]))
      live.push_back(input);
  if (live.size() < 2)
    return live.empty() ? nullptr : guardOf(live[0]);

  const Guard &first = *guardOf(live[0]), &second = *guardOf(live[1]);
  Guard common;
  for (Literal literal : first) {
    if (llvm::is_contained(second, literal))
      common.push_back(literal);
    else if (llvm::is_contained(second, Literal{literal.predicate, !literal.value}))
      units[merge].joins = literal.predicate;
  }
  check(live.size() == 2 && units[merge].joins && first.size() == common.size() + 1 &&
            second.size() == first.size() && !is(units[merge].joins->node, "LoopCond"),
        merge, "The inputs of the Merge are not the two sides of one branch");
  return intern(std::move(common), merge);
}

bool Frames::runs(const Frame& frame) const {
  return frame.parent < 0 || (units[frame.unit].guard && runs(frames[frame.parent]));
}

void Frames::checkLoop(const Frame& loop) {
  auto runsOnly = [&](int unit, const Guard& guard) {
    return units[unit].guard && *units[unit].guard == guard;
  };
  auto startsVariable = [&](int unit) {
    return !loopOf(unit) && is(unit, "Enter") &&
           !llvm::cast<mlir::BoolAttr>(graph_.nodes[unit].attributes.get("is_constant")).getValue();
  };
  Port predicate{loop.predicate, 0};
  check(runsOnly(loop.predicate, {}), loop.predicate, "The loop's predicate is not computed at every step");
  for (int merge : loop.variables) {
    std::optional<Port> first = inputFrom(merge, "Enter");
    int next = inputFrom(merge, "NextIteration")->node;
    check(graph_.nodes[merge].inputs.size() == 2 && first && startsVariable(first->node) &&
              units[next].frame == units[merge].frame && runsOnly(next, {{predicate, true}}),
          merge, "The loop variable is not given one value before the loop and one at every step");
  }
  for (int unit : loop.units) {
    bool isNode = !loopOf(unit);
    if (isNode && is(unit, "Exit"))
      check(runsOnly(unit, {{predicate, false}}), unit, "The Exit does not run when its loop ends");
    check((isNode && isVariable(unit)) || llvm::none_of(units[unit].operands, startsVariable), unit,
          "The node's input has a value only at the first step of the loop");
  }
}

} // namespace tensorspool::importer
