#include "Partition.h"
#include "Replace.h"

#include <llvm/ADT/SetVector.h>

#include <cmath>
#include <set>

namespace tensorspool::optimizer {

using runtime::DType;

namespace {

std::string leftUnlessForced(const std::string& reason) {
  return reason + ". wait=True or --wait compiles it anyway";
}

/// How often to cut the graph again, after the compiler has turned a part down.
constexpr int kAttempts = 3;
/// A graph without a loop is compiled once TensorFlow has lost this share of the time that compiling takes.
constexpr double kPatience = 0.5;

class Rewriter {
public:
  explicit Rewriter(const Job& job) : job_(job), obstacles_(job), costs_(job) {}

  void run(Outcome& outcome) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      parts_ = partition(job_, obstacles_, costs_);
      if (parts_.empty() || !pays(outcome))
        break;
      if (compileAll()) {
        outcome.graph = replace(job_, compiled_);
        for (CompiledPart& each : compiled_)
          outcome.parts.push_back(std::move(each.source.graph));
        break;
      }
    }
    if (outcome.graph.empty())
      parts_.clear();
    explain(outcome);
  }

private:
  /// A loop may take any number of steps, and so cannot wait.
  bool pays(Outcome& outcome) const {
    if (llvm::any_of(parts_, [](const Part& part) { return part.hasLoop || part.loop > 0; }))
      return true;
    Estimate total;
    for (const Part& part : parts_)
      total += costs_.of(part);
    // The signs of these vectors are arbitrary, and must not change from one call to the next.
    bool hasOneChance = llvm::any_of(job_.flow.nodes, [](const Dataflow::Node& node) {
      return node.traits->is(Op::SelfAdjointEigV2) || node.traits->is(Op::Svd) || node.traits->is(Op::Qr);
    });
    auto calls =
        static_cast<int64_t>(std::ceil(kPatience * total.compiling / std::max(total.saving(), 1e-9)));
    if (calls <= std::max(job_.policy.calls, hasOneChance && job_.policy.isEager ? Policy::kUsualCalls : 0))
      return true;
    outcome.callsToPay = hasOneChance ? 0 : calls;
    return false;
  }

  bool compileAll() {
    compiled_.clear();
    producers_.clear();
    for (const Part& part : parts_) {
      const CompiledPart& each = compiled_.emplace_back(part, Extract(job_, part));
      for (auto [position, result] : llvm::enumerate(each.extract.results))
        producers_[result] = {compiled_.size() - 1, position};
    }
    return llvm::all_of(compiled_, [&](CompiledPart& each) { return compile(each); });
  }

  /// The part that makes a list is compiled first, as it finds out what that holds.
  bool compile(CompiledPart& each) {
    if (!each.source.key.empty())
      return each.report.has_value();
    each.source = each.extract.source([&](Port feed) -> std::vector<runtime::TensorType> {
      if (const Policy::Argument* argument = job_.argumentAt(feed.node))
        return argument->elements;
      auto found = job_.flow.dtypeOf(feed) == DType::Variant ? producers_.find(feed) : producers_.end();
      if (found == producers_.end() || !compile(compiled_[found->second.first]))
        return {};
      return compiled_[found->second.first].report->resultElements[found->second.second];
    });
    try {
      CompileReport report = job_.item.compile(each.source);
      chooseAccess(each, report);
      each.report = std::move(report);
    } catch (const runtime::Error& error) {
      for (int node : each.part.nodes)
        if (!each.part.hasLoop || job_[node].loop != each.part.loop)
          if (!each.part.hasLoop || job_.flow.loops[job_[node].loop].predicate == node)
            obstacles_.add(node, error.message);
      failure_ = error.message;
    }
    return each.report.has_value();
  }

  /// Such a loop may go on until another thread writes.
  bool endsByVariable(const Part& part) const {
    llvm::SetVector<int> sources;
    for (int node : part.nodes)
      if (job_[node].loop != part.loop && job_.flow.loops[job_[node].loop].predicate == node)
        sources.insert(node);
    for (size_t next = 0; next < sources.size(); ++next)
      for (Port input : job_[sources[next]].inputs) {
        if (job_.flow.dtypeOf(input) == DType::Resource)
          return true;
        if (input.index != Port::kControl && job_[input.node].loop != part.loop)
          sources.insert(input.node);
      }
    return false;
  }

  /// Reading a variable first is quickest, and needs no eager context. But it may copy a table that is
  /// gathered from.
  void chooseAccess(CompiledPart& each, const CompileReport& report) const {
    auto isRead = [](ArgumentUse use) {
      return use == ArgumentUse::Value || use == ArgumentUse::ReadVariable;
    };
    auto gathers = [&](int node) { return job_[node].isStateful && job_[node].traits->is(Family::Indexing); };
    each.takesValues =
        !report.mayWait && llvm::all_of(report.arguments, isRead) &&
        !(job_.policy.isEager && (llvm::any_of(each.part.nodes, gathers) || endsByVariable(each.part)));
    runtime::require(
        each.takesValues || job_.policy.isEager ||
            llvm::count(report.arguments, ArgumentUse::Value) == std::ssize(report.arguments),
        "it waits for a variable or shares one with TensorFlow, which is compiled only in a tf.function");
  }

  bool isWithin(int loop, int outer) const {
    while (loop > 0 && loop != outer)
      loop = job_.flow.loops[loop].parent;
    return loop == outer;
  }

  std::string reasonFor(int loop) const {
    Part whole{.loop = job_.flow.loops[loop].parent, .hasLoop = true};
    std::set<std::string> found;
    for (int node = 0; node < job_.size(); ++node)
      if (isWithin(job_[node].loop, loop)) {
        whole.nodes.push_back(node);
        found.insert(obstacles_.of(node, whole.loop));
      }
    if (!found.rbegin()->empty())
      return *found.rbegin();
    if (costs_.gains(whole))
      return "it shares an array or a handle with ops that TensorFlow runs";
    auto isHosted = [&](int node) { return job_[node].role == Role::Hosted; };
    auto hosted = llvm::find_if(whole.nodes, isHosted);
    if (hosted != whole.nodes.end() &&
        llvm::none_of(whole.nodes, [&](int node) { return costs_.isLarge(node); }))
      return "too many of its ops are not compiled, such as " + job_[*hosted].op.str() +
             ". Move them out of the loop";
    return leftUnlessForced("its time is in large kernels, which compiling would not speed up");
  }

  void explain(Outcome& outcome) const {
    llvm::DenseSet<int> taken;
    for (const Part& part : parts_)
      taken.insert_range(part.nodes);
    for (auto [number, loop] : llvm::drop_begin(llvm::enumerate(job_.flow.loops))) {
      if (taken.contains(loop.predicate))
        continue;
      llvm::StringRef name = job_[loop.predicate].name;
      outcome.reasons.push_back("the loop '" + name.substr(0, name.rfind("/LoopCond")).str() +
                                "': " + reasonFor(number));
    }
    llvm::sort(outcome.reasons);
    if (!outcome.reasons.empty() || !parts_.empty() || outcome.callsToPay > 0)
      return;
    bool hasLarge = llvm::any_of(llvm::seq(job_.size()), [&](int node) { return costs_.isLarge(node); });
    outcome.reasons.push_back(
        !failure_.empty() ? "it could not be compiled: " + failure_
        : hasLarge        ? leftUnlessForced("it has no loop, and its time is in large kernels")
                          : leftUnlessForced("it has no loop, and too few ops to gain from compiling"));
  }

  const Job& job_;
  Obstacles obstacles_;
  Costs costs_;
  std::vector<Part> parts_;
  std::vector<CompiledPart> compiled_;
  /// Of each result, its part and its position there.
  std::map<Port, std::pair<size_t, size_t>> producers_;
  std::string failure_;
};

} // namespace

Outcome rewrite(const Item& item, const Policy& policy) {
  Outcome outcome;
  try {
    Job job(item, policy);
    Rewriter(job).run(outcome);
  } catch (const runtime::Error& error) {
    return {.reasons = {"its graph could not be read: " + error.message}};
  }
  return outcome;
}

} // namespace tensorspool::optimizer
