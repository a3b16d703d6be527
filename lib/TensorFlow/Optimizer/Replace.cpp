#include "Replace.h"

#include "tensorspool/TensorFlow/CallOp.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/xxhash.h>
#include <protozero/pbf_reader.hpp>

#include <set>

namespace tensorspool::optimizer {

using namespace proto;
using protozero::pbf_writer;
using runtime::DType;

namespace {

class Replacer {
public:
  Replacer(const Job& job, llvm::ArrayRef<CompiledPart> parts)
      : job_(job), parts_(parts), partOf_(job.size(), -1) {
    for (auto [number, each] : llvm::enumerate(parts))
      for (int node : each.part.nodes)
        partOf_[node] = static_cast<int>(number);
    for (auto [number, each] : llvm::enumerate(parts)) {
      std::string& tokens = tokens_.emplace_back();
      for (auto [position, result] : llvm::enumerate(each.extract.results)) {
        positions_[result] = static_cast<int>(position);
        tokens += isOnlyOurs(result) ? '1' : '0';
      }
      // A Session shares the kernel of a stateful node among all graphs that have a node of its name.
      names_.push_back("tensorspool/" + std::to_string(number) + "_" + each.source.key.substr(0, 24) + "_" +
                       llvm::utohexstr(llvm::xxh3_64bits(tokens)));
    }
  }

  std::string run() {
    for (int node = 0; node < job_.size(); ++node) {
      if (partOf_[node] < 0)
        keep(node);
      else if (job_.isPreserved(node) && job_[node].outputConditions[0]->empty())
        standIn(node);
    }
    for (size_t number = 0; number < parts_.size(); ++number)
      addCall(number);
    for (uint32_t field : {GraphDef::library, GraphDef::versions})
      writer_.add_message(field, std::string(Message(job_.item.graph).bytes(field)));
    return std::move(graph_);
  }

private:
  bool isOnlyOurs(Port result) const {
    return !job_.isFetched(result.node) && llvm::all_of(job_[result.node].users, [&](Port use) {
      return job_[use.node].inputs[use.index] != result || partOf_[use.node] >= 0;
    });
  }

  std::string nameOf(Port port) const {
    if (partOf_[port.node] < 0)
      return inputName(job_[port.node].name, port.index);
    return inputName(names_[partOf_[port.node]],
                     port.index == Port::kControl ? port.index : positions_.at(port));
  }

  void add(const NodeWriter& node) { writer_.add_message(GraphDef::node, node.bytes()); }

  /// The nodes have their devices, and the one that a node is to be placed with may be gone.
  void keep(int index) {
    std::string node;
    pbf_writer writer(node);
    std::string_view original = job_[index].definition.serialized();
    for (protozero::pbf_reader field(original.data(), original.size()); field.next();) {
      protozero::data_view bytes = field.get_view();
      if (field.tag() != NodeDef::input &&
          !(field.tag() == NodeDef::attr &&
            Message({bytes.data(), bytes.size()}).bytes(AttrEntry::key) == "_class"))
        writer.add_bytes(field.tag(), bytes);
    }
    std::set<std::string> controls;
    for (Port input : job_[index].inputs)
      if (input.index != Port::kControl || controls.insert(nameOf(input)).second)
        writer.add_string(NodeDef::input, nameOf(input));
    writer_.add_message(GraphDef::node, node);
  }

  void standIn(int index) {
    bool hasValue = job_.isFetched(index) && !job_[index].dtypes.empty();
    NodeWriter node{job_[index].name.str(),
                    hasValue ? "Identity" : "NoOp",
                    {nameOf({index, hasValue ? 0 : Port::kControl})}};
    node.device = parts_[partOf_[index]].part.device;
    add(hasValue ? node.type("T", job_[index].dtypes[0]) : node);
  }

  /// An error names its node as TensorFlow's executor would, and so gets the traceback of that node.
  std::string placesOf(const Part& part) const {
    // NodeDef.experimental_debug_info has the names from before inlining.
    constexpr uint32_t kDebugInfo = 6, kNodeNames = 1, kFunctionNames = 2;
    llvm::json::Object places;
    for (int index : part.nodes) {
      const Dataflow::Node& node = job_[index];
      if (node.role != Role::Compiled && node.role != Role::Hosted)
        continue;
      Message original = node.definition.message(kDebugInfo);
      llvm::StringRef function = original.bytes(kFunctionNames), name = original.bytes(kNodeNames);
      places["/" + node.name.str()] = "[[" +
                                      (function.empty() ? "" : "{{function_node " + function.str() + "}}") +
                                      "{{node " + (name.empty() ? node.name : name).str() + "}}]]";
    }
    return llvm::formatv("{0}", llvm::json::Value(std::move(places)));
  }

  void addCall(size_t number) {
    const auto& [part, extract, source, report, takesValues] = parts_[number];
    NodeWriter call{names_[number], kStatefulCallOp, {}, {}, part.device};
    std::set<std::string> controls;
    for (int node : extract.awaited)
      controls.insert(nameOf({node, Port::kControl}));

    // A variable is read once all else that the part needs has run.
    NodeWriter ready{call.name + "/ready", "NoOp", {}, {}, part.device};
    std::set<std::string> needed = controls;
    std::vector<DType> feeds, results;
    bool reads = false;
    for (Port feed : extract.feeds) {
      if (!job_[feed.node].inputs.empty())
        needed.insert(nameOf({feed.node, Port::kControl}));
      std::optional<runtime::TensorType> variable = takesValues ? extract.variableAt(feed) : std::nullopt;
      feeds.push_back(variable ? variable->dtype : job_.flow.dtypeOf(feed));
      call.inputs.push_back(variable ? call.name + "/read_" + std::to_string(feeds.size()) : nameOf(feed));
      if (variable)
        add(NodeWriter{call.inputs.back(),
                       "ReadVariableOp",
                       {nameOf(feed), "^" + ready.name},
                       {},
                       job_.deviceOf(feed.node)}
                .type("dtype", variable->dtype));
      reads |= variable.has_value();
    }
    ready.inputs.assign(needed.begin(), needed.end());
    if (reads)
      add(ready);

    llvm::append_range(call.inputs, controls);
    for (Port result : extract.results)
      results.push_back(job_.flow.dtypeOf(result));
    call.types("Tin", feeds)
        .types("Tout", results)
        .text("format", kCallFormat)
        .text("tokens", tokens_[number]);
    call.text("_places", placesOf(part)).text(kMadeHere, "1");
    add(call.text("key", source.key)
            .text("graph", source.graph)
            .text("ops", source.ops)
            .text("interface", source.interface));
  }

  const Job& job_;
  llvm::ArrayRef<CompiledPart> parts_;
  std::vector<int> partOf_;
  std::map<Port, int> positions_;
  std::vector<std::string> names_, tokens_;
  std::string graph_;
  pbf_writer writer_{graph_};
};

} // namespace

std::string replace(const Job& job, llvm::ArrayRef<CompiledPart> parts) { return Replacer(job, parts).run(); }

} // namespace tensorspool::optimizer
