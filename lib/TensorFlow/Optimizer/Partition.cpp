#include "Partition.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/SCCIterator.h>

namespace tensorspool::optimizer {
namespace {

struct Vertex {
  llvm::SmallVector<Vertex*, 4> next;
};

} // namespace
} // namespace tensorspool::optimizer

template <>
struct llvm::GraphTraits<tensorspool::optimizer::Vertex*> {
  using NodeRef = tensorspool::optimizer::Vertex*;
  using ChildIteratorType = NodeRef*;
  static NodeRef getEntryNode(NodeRef root) { return root; }
  static ChildIteratorType child_begin(NodeRef vertex) { return vertex->next.begin(); }
  static ChildIteratorType child_end(NodeRef vertex) { return vertex->next.end(); }
};

namespace tensorspool::optimizer {

using Conditions = Dataflow::Conditions;
using runtime::DType;

namespace {

/// A part with fewer ops than this is not worth keeping others apart for.
constexpr int kFewOps = 8;

struct Group {
  std::vector<int> nodes;
  llvm::SmallVector<int, 4> before, after; ///< Groups.
  /// Empty for a group that TensorFlow keeps.
  llvm::StringRef device;
  bool waits = false;
};

/// The search for parts in one scope.
class Cut {
public:
  Cut(const Job& job, const Obstacles& obstacles, const Conditions& scope, const std::vector<Part>& earlier,
      std::vector<bool> isFit)
      : job_(job), obstacles_(obstacles), scope_(scope), loop_(job.flow.scopes.at(scope)), earlier_(earlier),
        isFit_(std::move(isFit)), isLoose_(job.size()) {
    findGroups();
    if (loosen())
      findGroups();
  }

  /// Joins the groups that are still to be compiled.
  std::vector<Part> parts() const {
    std::vector<Key> keys = findKeys();
    std::map<Key, Part> joined;
    for (auto [group, key] : llvm::zip(groups_, keys))
      if (key.isCompiled())
        llvm::append_range(
            joined.try_emplace(key, Part{{}, &scope_, loop_, group.device}).first->second.nodes, group.nodes);
    std::vector<Part> parts;
    for (auto& [key, part] : joined) {
      part.hasLoop = llvm::any_of(part.nodes, [&](int node) { return job_[node].loop != loop_; });
      parts.push_back(std::move(part));
    }
    return parts;
  }

  void leave(const Part& part) {
    for (int node : part.nodes)
      groups_[groupOf_[node]].device = "";
  }

private:
  struct Key {
    int stage = 0;
    int awaited = 0; ///< Numbers the set of waiting groups that it follows.
    llvm::StringRef device;
    bool isCompiled() const { return !device.empty(); }
    bool operator==(const Key&) const = default;
    bool operator<(const Key& other) const {
      return std::tie(stage, awaited, device) < std::tie(other.stage, other.awaited, other.device);
    }
  };

  bool isInScope(int node) const { return std::ranges::includes(*job_[node].conditions, scope_); }

  bool surrounds(int loop) const {
    int outer = loop_;
    while (outer > 0 && outer != loop)
      outer = job_.flow.loops[outer].parent;
    return outer == loop;
  }

  bool isTied(Port input, int user) const {
    const Conditions& conditions = job_.flow.conditionsOf(input);
    if (!surrounds(job_.flow.scopes.at(conditions)))
      return true;
    if (!isInScope(input.node) && !isInScope(user))
      return false;
    DType dtype = job_.flow.dtypeOf(input);
    bool isCollection =
        dtype == DType::Variant || (dtype == DType::Resource && obstacles_.arraysOf(user) >= 0);
    return !std::ranges::includes(scope_, conditions) || (isCollection && !isLoose_[user]);
  }

  /// The strongly connected components, where a tie is an edge both ways. They come out in topological order.
  void findGroups() {
    std::vector<Vertex> vertices(job_.size() + 1);
    auto follow = [&](int later, int earlier) { vertices[later].next.push_back(&vertices[earlier]); };
    for (int node = 0; node < job_.size(); ++node) {
      follow(job_.size(), node);
      for (Port input : job_[node].inputs) {
        if (job_[input.node].role == Role::NextStep && surrounds(job_[input.node].loop))
          continue;
        follow(node, input.node);
        if (isTied(input, node))
          follow(input.node, node);
      }
    }
    for (const Part& part : earlier_)
      for (int node : part.nodes) {
        follow(node, part.nodes[0]);
        follow(part.nodes[0], node);
      }

    groups_.clear();
    groupOf_.assign(job_.size(), -1);
    for (auto each = llvm::scc_begin(&vertices.back()); (*each)[0] != &vertices.back(); ++each) {
      int index = static_cast<int>(groups_.size());
      Group& group = groups_.emplace_back();
      for (const Vertex* vertex : *each)
        groupOf_[group.nodes.emplace_back(vertex - vertices.data())] = index;
      group.device = job_.homeOf(group.nodes[0]);
      for (int node : group.nodes) {
        if (!isFit_[node] || job_.homeOf(node) != group.device)
          group.device = "";
        group.waits |= obstacles_.mayWait(node);
        for (const Vertex* vertex : vertices[node].next)
          if (int before = groupOf_[vertex - vertices.data()]; before != index) {
            group.before.push_back(before);
            groups_[before].after.push_back(index);
          }
      }
    }
  }

  /// Where an op of TensorFlow's lies among the users of a list, the list has to cross to it or past it. That
  /// costs as much as the list is long, so it is done only for a loop that the list's life lies around.
  bool loosen() {
    llvm::DenseSet<int> inLoop, fromOuterLoop;
    for (int node = 0; node < job_.size(); ++node) {
      if (isInScope(node) && job_[node].loop != loop_)
        inLoop.insert(obstacles_.listsOf(node));
      if (!isInScope(node) && loop_ > 0)
        fromOuterLoop.insert(obstacles_.listsOf(node));
    }
    bool hasChanged = false;
    for (int node = 0; node < job_.size(); ++node) {
      int lists = obstacles_.listsOf(node);
      if (!groups_[groupOf_[node]].device.empty() || (lists < 0 && obstacles_.arraysOf(node) < 0))
        continue;
      isLoose_[node] = hasChanged = true;
      if (obstacles_.arraysOf(node) >= 0 || !inLoop.contains(lists) || fromOuterLoop.contains(lists) ||
          !job_.isOnCpu(node))
        isFit_[node] = false;
    }
    return hasChanged;
  }

  std::vector<Key> findKeys() const {
    std::vector<Key> keys(groups_.size());
    // A DenseMap cannot have a BitVector of no bits as a key.
    std::vector sets{llvm::BitVector(1 + llvm::count_if(groups_, [](auto& group) { return group.waits; }))};
    llvm::DenseMap<llvm::BitVector, int> numbers{{sets[0], 0}};
    int waiting = 0;
    for (auto [group, key] : llvm::zip(groups_, keys)) {
      // What only passes on values of TensorFlow's would begin a stage for nothing.
      auto isCompiled = [&](int before) { return keys[before].isCompiled(); };
      const Dataflow::Node& first = job_[group.nodes[0]];
      bool computes = group.nodes.size() > 1 || !(first.passesOn() || first.role == Role::Constant);
      key.device = computes || llvm::any_of(group.before, isCompiled) ? group.device : "";
      llvm::BitVector awaited = sets[0];
      for (int before : group.before) {
        key.stage = std::max(key.stage,
                             keys[before].stage + (isCompiled(before) && keys[before].device != key.device));
        awaited |= sets[keys[before].awaited];
      }
      if (group.waits)
        awaited.set(waiting++);
      auto [number, isNew] = numbers.try_emplace(awaited, sets.size());
      key.awaited = number->second;
      if (isNew)
        sets.push_back(std::move(awaited));
    }
    // What only one part needs goes with that part.
    for (auto [group, key] : llvm::reverse(llvm::zip(groups_, keys))) {
      if (!key.isCompiled() || group.waits || group.after.empty())
        continue;
      Key next = keys[group.after[0]];
      if (next.device == key.device &&
          llvm::all_of(group.after, [&](int after) { return keys[after] == next; }))
        key = next;
    }
    return keys;
  }

  const Job& job_;
  const Obstacles& obstacles_;
  const Conditions& scope_;
  int loop_;
  const std::vector<Part>& earlier_;
  std::vector<bool> isFit_, isLoose_;
  std::vector<Group> groups_;
  std::vector<int> groupOf_;
};

class Partitioner {
public:
  Partitioner(const Job& job, const Obstacles& obstacles, const Costs& costs)
      : job_(job), obstacles_(obstacles), costs_(costs), isTaken_(job.size()) {}

  std::vector<Part> run() {
    std::vector<const Conditions*> scopes;
    for (const auto& [scope, loop] : job_.flow.scopes)
      if (loop == 0 || &scope != job_[job_.flow.loops[loop].predicate].conditions)
        scopes.push_back(&scope);
    llvm::stable_sort(scopes, [](auto* a, auto* b) { return a->size() < b->size(); });
    for (const Conditions* scope : scopes)
      if (search(*scope, /*leavesLarge=*/false))
        search(*scope, /*leavesLarge=*/true);
    if (parts_.empty() && job_.policy.forces && job_.policy.calls == Policy::kEndless &&
        costs_.of(largest_).ops > 0)
      parts_.push_back(std::move(largest_));
    return std::move(parts_);
  }

private:
  /// Says whether a part with large ops was turned down.
  bool search(const Conditions& scope, bool leavesLarge) {
    int loop = job_.flow.scopes.at(scope), ops = 0;
    bool hasLoop = false;
    std::vector<bool> isFit(job_.size());
    for (int node = 0; node < job_.size(); ++node) {
      isFit[node] = !isTaken_[node] && std::ranges::includes(*job_[node].conditions, scope) &&
                    !(leavesLarge && job_[node].loop == loop && costs_.isLarge(node)) &&
                    obstacles_.of(node, loop).empty();
      ops += isFit[node] && job_[node].role == Role::Compiled;
      hasLoop |= isFit[node] && job_[node].loop != loop;
    }
    if (ops < kFewOps && !hasLoop && !(job_.policy.forces && scope.empty()))
      return false;

    Cut cut(job_, obstacles_, scope, parts_, std::move(isFit));
    for (const Part& part : cut.parts()) {
      int own = costs_.of(part).ops;
      if (scope.empty() && !leavesLarge && isSound(part) && own > costs_.of(largest_).ops)
        largest_ = part;
      if (own < kFewOps && !part.hasLoop)
        cut.leave(part);
    }
    bool hasLarge = false;
    for (Part& part : cut.parts()) {
      if (isSound(part) && ((job_.policy.forces && part.hasLoop) || costs_.gains(part))) {
        for (int node : part.nodes)
          isTaken_[node] = true;
        parts_.push_back(std::move(part));
      } else {
        hasLarge |= llvm::any_of(part.nodes, [&](int node) { return costs_.isLarge(node); });
      }
    }
    return hasLarge;
  }

  /// No handle may leave a part. Only a loop is worth moving from an accelerator, or converting a list for.
  bool isSound(const Part& part) const {
    llvm::DenseSet<int> members(llvm::from_range, part.nodes);
    auto mayCross = [&](Port port) { return part.hasLoop || job_.flow.dtypeOf(port) != DType::Variant; };
    return llvm::all_of(part.nodes, [&](int node) {
      auto mayEnter = [&](Port input) { return members.contains(input.node) || mayCross(input); };
      auto mayLeave = [&](Port use) {
        Port port = job_[use.node].inputs[use.index];
        return members.contains(use.node) || (mayCross(port) && job_.flow.dtypeOf(port) != DType::Resource);
      };
      return (part.hasLoop || job_.isOnCpu(node)) && llvm::all_of(job_[node].inputs, mayEnter) &&
             llvm::all_of(job_[node].users, mayLeave);
    });
  }

  const Job& job_;
  const Obstacles& obstacles_;
  const Costs& costs_;
  std::vector<bool> isTaken_;
  std::vector<Part> parts_;
  Part largest_;
};

} // namespace

std::vector<Part> partition(const Job& job, const Obstacles& obstacles, const Costs& costs) {
  return Partitioner(job, obstacles, costs).run();
}

} // namespace tensorspool::optimizer
