#include "Graph.h"

#include "Attributes.h"
#include "NodeTable.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Dialect/TF/RuntimeValues.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Proto/Tensors.h"

namespace tensorspool::importer {

using namespace mlir;
using namespace proto;
using runtime::Code;
using runtime::DType;
using runtime::require;
using runtime::Shape;

namespace {

/// Up to this version of GraphDef, a placeholder's scalar shape meant an unknown one.
constexpr int64_t kLastVersionWithoutScalarPlaceholders = 21;

std::vector<Message> shapeList(Message owner, uint32_t field, std::string_view name) {
  return owner.entry(field, name).message(AttrValue::list).messages(ListValue::shape);
}

/// A handle's recorded shape may be its variable's, or the [2] of TensorFlow's own arrays and stacks.
TensorType hintedType(const Shape& shape, Type element) {
  return tf::tensorType(isa<tf::ResourceType>(element) && shape.rank() > 0 ? Shape::unranked() : shape,
                        element);
}

class GraphReader {
public:
  GraphReader(MLIRContext* context, Library& library, const NodeTable& table, StringRef function)
      : context_(context), library_(library), table_(table) {
    graph_.function = function;
  }

  void addArgument(StringRef name, Type type) {
    graph_.nodes.push_back({.name = name, .types = {type}, .position = graph_.argumentCount++});
  }

  void addFeed(const Feed& feed, int64_t version) {
    TensorName name(feed.tensor);
    if (feed.variable) {
      TensorType value =
          tf::tensorType(feed.variable->shape, tf::elementType(context_, feed.variable->dtype));
      return addArgument(name.node, RankedTensorType::get({}, tf::ResourceType::get(context_, {value})));
    }
    runtime::TensorType type = feed.type;
    if (type.dtype == DType::Invalid || !type.shape.hasRank()) {
      runtime::TensorType declared = declaredType(name, version);
      type.dtype = type.dtype == DType::Invalid ? declared.dtype : type.dtype;
      type.shape = type.shape.hasRank() ? type.shape : declared.shape;
    }
    addArgument(name.node, typeHolding(type, feed.elements));
  }

  TensorType typeHolding(const runtime::TensorType& type, ArrayRef<runtime::TensorType> elements) {
    if (type.dtype != DType::Variant || elements.empty())
      return tf::tensorType(type.shape, tf::elementType(context_, type.dtype));
    return tf::tensorType(type.shape,
                          tf::VariantType::get(context_, {typeHolding(elements[0], elements.drop_front())}));
  }

  Graph finish(ArrayRef<StringRef> results) {
    std::vector<Message> definitions = table_.needed();
    graph_.nodes.reserve(graph_.nodes.size() + definitions.size());
    for (Message definition : definitions) {
      Node& node = graph_.nodes.emplace_back(decode(definition));
      indices_[node.name] = node.position = static_cast<int>(graph_.nodes.size()) - 1;
      if (node.op == "Placeholder" || node.op == "PlaceholderV2")
        graph_.fail(node, Code::InvalidArgument, "You must feed a value for placeholder tensor '",
                    std::string_view(node.name), ":0'");
    }
    for (auto [node, definition] :
         llvm::zip(llvm::drop_begin(graph_.nodes, graph_.argumentCount), definitions))
      graph_.located(node, [&] { connect(node, definition); });
    for (StringRef result : results)
      graph_.results.push_back(resolve(result));
    markChecked();
    return std::move(graph_);
  }

private:
  /// TensorFlow runs what another node waits for, and all of a loop with state. Of a call or a branch that is
  /// waited for because of its state, it runs only the effects.
  void markChecked() {
    auto mark = [&](Node& node) { node.attributes.set(kChecked, UnitAttr::get(context_)); };
    auto callsFunctions = [&](const Node& node) {
      return library_.function(node.op) ||
             llvm::any_of(node.signature->attributes,
                          [](const auto& attribute) { return attribute.kind.contains("func"); });
    };
    for (Node& node : graph_.nodes) {
      if (node.op == "While")
        mark(node);
      for (int control : node.controls)
        if (Node& awaited = graph_.nodes[control];
            !awaited.types.empty() && !(awaited.isStateful() && callsFunctions(awaited)))
          mark(awaited);
    }
  }

  runtime::TensorType declaredType(const TensorName& name, int64_t version) {
    Message definition = table_.node(name.node);
    Node node = decode(definition);
    require(name.index < std::ssize(node.types), "The node '", std::string_view(name.node),
            "' has no output ", name.index);
    auto type = cast<TensorType>(node.types[name.index]);
    Shape shape = tf::shapeOf(type);
    if (auto attribute = definition.lookUp(NodeDef::attr, "shape");
        attribute && node.op.starts_with("Placeholder"))
      if (Shape given = decodeShape(attribute->message(AttrValue::shape));
          given.rank() > 0 || (given.rank() == 0 && version > kLastVersionWithoutScalarPlaceholders))
        shape = merge(given, shape).value_or(given);
    return {tf::dtypeOf(type), shape};
  }

  Node decode(Message definition) {
    Node node{.name = definition.bytes(NodeDef::name), .op = definition.bytes(NodeDef::op)};
    graph_.located(node, [&] {
      node.signature = library_.signature(node.op);
      if (!node.signature)
        fail(Code::Unimplemented, "The op '", std::string_view(node.op), "' is not one of TensorFlow's");
      node.attributes = decodeAttributes(context_, definition, *node.signature);
      for (const OpSignature::Argument& output : node.signature->outputs)
        llvm::append_range(node.types, argumentTypes(context_, output, node.attributes));
      std::vector<Message> shapes = shapeList(definition, NodeDef::attr, "_output_shapes");
      for (auto [index, type] : llvm::enumerate(node.types))
        type = hintedType(shapes.size() == node.types.size() ? decodeShape(shapes[index]) : Shape::unranked(),
                          type);
      if (node.op == "Const") {
        ShapedType type = cast<DenseElementsAttr>(node.attributes.get("value")).getType();
        require(tf::dtypeOf(type) == tf::dtypeOf(node.types[0]), "The constant's value is not of its dtype");
        node.types[0] = type;
      }
    });
    return node;
  }

  Port resolve(StringRef text) {
    TensorName name(text);
    require(!name.isControl, "'", std::string_view(text), "' is not the name of a tensor");
    if (std::optional<int> argument = table_.argument(name))
      return {*argument, 0};
    int position = indices_.at(name.node);
    const Node& node = graph_.nodes[position];
    int64_t first = 0, count = std::ssize(node.types);
    if (!name.output.empty()) {
      count = 0;
      for (const OpSignature::Argument& output : node.signature->outputs) {
        bool isSingle = output.countAttribute.empty() && output.typeAttribute.empty();
        int64_t size = isSingle ? 1 : std::ssize(argumentTypes(context_, output, node.attributes));
        if (output.name == name.output) {
          count = size;
          break;
        }
        first += size;
      }
    }
    if (name.index >= count)
      fail(Code::InvalidArgument, "The graph has no tensor '", std::string_view(text), "': the node has ",
           node.types.size(), node.types.size() == 1 ? " output" : " outputs");
    return {position, static_cast<int>(first + name.index)};
  }

  void connect(Node& node, Message definition) {
    for (StringRef input : definition.strings(NodeDef::input)) {
      if (TensorName name(input); !name.isControl)
        node.inputs.push_back(resolve(input));
      else if (!table_.argument(name))
        node.controls.push_back(indices_.at(name.node));
    }
    SmallVector<Type> expected;
    for (const OpSignature::Argument& input : node.signature->inputs)
      llvm::append_range(expected, argumentTypes(context_, input, node.attributes));
    require(expected.size() == node.inputs.size(), "Expected ", expected.size(), " inputs, but the node has ",
            node.inputs.size());
    for (auto [index, input] : llvm::enumerate(node.inputs)) {
      DType given = tf::dtypeOf(graph_.typeOf(input)), wanted = tf::dtypeOf(expected[index]);
      require(given == wanted, "Expected input ", index, " to be ", wanted, ", but it is ", given);
    }
  }

  MLIRContext* context_;
  Library& library_;
  const NodeTable& table_;
  Graph graph_;
  DenseMap<StringRef, int> indices_;
};

std::vector<Shape> argumentShapes(Message function, size_t count) {
  std::vector<Shape> shapes(count, Shape::unranked());
  if (std::vector<Message> all = shapeList(function, FunctionDef::attr, "_input_shapes"); all.size() == count)
    llvm::transform(all, shapes.begin(), decodeShape);
  for (Message entry : function.messages(FunctionDef::arg_attr)) {
    auto index = static_cast<size_t>(entry.integer(ArgAttrsEntry::key));
    std::vector<Message> own =
        shapeList(entry.message(ArgAttrsEntry::value), ArgAttrs::attr, "_output_shapes");
    if (index < count && own.size() == 1)
      shapes[index] = decodeShape(own[0]);
  }
  return shapes;
}

} // namespace

Graph readGraph(MLIRContext* context, Library& library, Message graphDef, const GraphSignature& signature) {
  NodeTable table(graphDef, signature);
  GraphReader reader(context, library, table, "");
  int64_t version = graphDef.message(GraphDef::versions).integer(VersionDef::producer);
  for (const Feed& feed : signature.feeds)
    reader.addFeed(feed, version);
  return reader.finish(SmallVector<StringRef>(signature.fetches.begin(), signature.fetches.end()));
}

Graph readFunction(MLIRContext* context, Library& library, StringRef name) {
  Message function = *library.function(name);
  const OpSignature& signature = *library.signature(name);
  NodeTable table(function, library);
  GraphReader reader(context, library, table, name);
  for (auto [input, shape] : llvm::zip(signature.inputs, argumentShapes(function, signature.inputs.size()))) {
    if (!input.typeAttribute.empty() || !input.countAttribute.empty())
      fail(Code::Unimplemented, "The function '", std::string_view(name),
           "' is generic, which is not supported");
    reader.addArgument(input.name, hintedType(shape, tf::elementType(context, decodeDType(input.dataType))));
  }
  DenseMap<StringRef, StringRef> returned;
  for (const auto& [output, tensor] : function.entries(FunctionDef::ret))
    returned[output] = tensor.serialized();
  SmallVector<StringRef> results;
  for (const OpSignature::Argument& output : signature.outputs) {
    require(returned.contains(output.name), "The function '", std::string_view(name), "' does not return '",
            std::string_view(output.name), "'");
    results.push_back(returned[output.name]);
  }
  return reader.finish(results);
}

} // namespace tensorspool::importer
