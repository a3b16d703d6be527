#include "Obstacles.h"

#include <llvm/ADT/IntEqClasses.h>

namespace tensorspool::optimizer {

using runtime::DType;

namespace {

/// Joins the nodes along the edges of one dtype, and numbers the groups that have a node which `counts`.
std::vector<int> groupsBy(const Job& job, DType dtype,
                          llvm::function_ref<bool(const Dataflow::Node&)> counts) {
  llvm::IntEqClasses classes(job.size());
  for (int node = 0; node < job.size(); ++node)
    for (Port input : job[node].inputs)
      if (job.flow.dtypeOf(input) == dtype)
        classes.join(node, input.node);
  classes.compress();
  std::vector<bool> isCounted(classes.getNumClasses());
  for (int node = 0; node < job.size(); ++node)
    if (counts(job[node]))
      isCounted[classes[node]] = true;
  std::vector<int> groups(job.size());
  for (int node = 0; node < job.size(); ++node)
    groups[node] = isCounted[classes[node]] ? static_cast<int>(classes[node]) : -1;
  return groups;
}

bool isSeeded(const Dataflow::Node& node) {
  return node.isStateful && llvm::any_of(std::array{"seed", "seed2"}, [&](const char* name) {
           return node.definition.entry(proto::NodeDef::attr, name).integer(proto::AttrValue::i) != 0;
         });
}

} // namespace

Obstacles::Obstacles(const Job& job)
    : job_(job), isNeeded_(job.size(), job.isFunction),
      lists_(groupsBy(job, DType::Variant,
                      [](auto& node) { return llvm::is_contained(node.dtypes, DType::Variant); })),
      arrays_(groupsBy(job, DType::Resource, [](auto& node) { return node.traits->is(Family::Array); })) {
  // A Session runs nothing for the sake of a node that is fed.
  std::vector<int> pending;
  llvm::copy_if(llvm::seq(job.size()), std::back_inserter(pending),
                [&](int node) { return job.isFetched(node); });
  while (!pending.empty()) {
    int node = pending.back();
    pending.pop_back();
    if (isNeeded_[node] || (job.isPreserved(node) && !job.isFetched(node)))
      continue;
    isNeeded_[node] = true;
    for (Port input : job[node].inputs)
      pending.push_back(input.node);
  }
}

std::string Obstacles::of(int index, int loop) const {
  const Dataflow::Node& node = job_[index];
  auto itsOp = [&](const char* rest) { return "its " + node.op.str() + " op " + rest; };
  if (auto found = found_.find(index); found != found_.end())
    return found->second;
  if (node.role == Role::Foreign)
    return itsOp("needs TensorFlow's executor. Move it out of the loop");
  if (job_.homeOf(index).empty())
    return "it was placed on " + job_.deviceOf(index).str() + ". Place it on the CPU";
  // Only a value that is always there, or a side effect, can be had from a part under the node's name.
  bool hasOneValue =
      (node.dtypes.size() <= 1 || node.role == Role::Merge) && node.outputConditions.back()->empty();
  if (!isNeeded_[index] ||
      (job_.isPreserved(index) && !(job_.isFetched(index) ? hasOneValue : node.isStateful)))
    return itsOp("is fed or fetched");

  bool isInLoop = node.loop != loop;
  if (node.role == Role::NextStep && !isInLoop)
    return itsOp("belongs to an outer loop");
  if (node.role == Role::Hosted && !job_.isOnCpu(index))
    return itsOp("is not compiled, and runs on an accelerator");
  if (node.role == Role::Hosted && !(isInLoop && job_.policy.fallback))
    return itsOp("is not compiled. Move it out of the loop, or pass fallback=True");
  return ofState(index, isInLoop);
}

/// Outside loops, TensorFlow's executor reaches its variables more quickly than compiled code does.
std::string Obstacles::ofState(int index, bool isInLoop) const {
  const Dataflow::Node& node = job_[index];
  if (isSeeded(node) && !job_.isFunction)
    return "a Session shares the seeded " + node.op.str() + " op among its graphs. Use a stateless random op";
  bool takesHandle =
      arrays_[index] < 0 &&
      llvm::any_of(node.inputs, [&](Port input) { return job_.flow.dtypeOf(input) == DType::Resource; });
  if (node.passesOn())
    return takesHandle && !isInLoop && node.outputConditions.back() == node.conditions
               ? "it passes a handle on"
               : "";
  if (takesHandle && !isInLoop)
    return "it uses a variable outside a loop";
  bool needsContext = node.role == Role::Hosted ? node.isStateful || takesHandle
                                                : takesHandle && !node.traits->is(Trait::OnlyReads);
  if (needsContext && !(job_.policy.isEager && job_.isOnCpu(index)))
    return "its " + node.op.str() +
           " op has an effect, which is compiled only in a tf.function on the CPU. " +
           "Move it out of the loop";
  return "";
}

bool Obstacles::mayWait(int index) const {
  const Dataflow::Node& node = job_[index];
  const OpTraits& traits = *node.traits;
  return node.isStateful && !node.inputs.empty() &&
         (traits.is(Family::Unknown) || traits.is(Family::Callback) || traits.is(Family::Dataset) ||
          traits.is(Op::MutexLock));
}

} // namespace tensorspool::optimizer
