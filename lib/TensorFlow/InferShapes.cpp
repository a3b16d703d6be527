#include "InferShapes.h"

#include "tensorspool/Proto/Message.h"
#include "tensorspool/TensorFlow/Eager.h"

#include <protozero/pbf_writer.hpp>

namespace tensorspool::interop {

using namespace proto;
using protozero::pbf_writer;
using runtime::Shape;

namespace {

/// In a graph without a version, a placeholder without dimensions has an unknown rank.
constexpr int kGraphVersion = 22;

void addPlaceholder(pbf_writer& graph, Message argument, const Shape& shape) {
  std::string dims;
  pbf_writer dimsWriter(dims);
  for (int64_t dim : shape)
    pbf_writer(dimsWriter, TensorShapeProto::dim).add_int64(Dim::size, dim);
  if (!shape.hasRank())
    dimsWriter.add_bool(TensorShapeProto::unknown_rank, true);

  pbf_writer node(graph, GraphDef::node);
  node.add_string(NodeDef::name, std::string(argument.bytes(ArgDef::name)));
  node.add_string(NodeDef::op, "Placeholder");
  {
    pbf_writer entry(node, NodeDef::attr);
    entry.add_string(AttrEntry::key, "dtype");
    pbf_writer(entry, AttrEntry::value).add_int64(AttrValue::type, argument.integer(ArgDef::type));
  }
  pbf_writer entry(node, NodeDef::attr);
  entry.add_string(AttrEntry::key, "shape");
  pbf_writer(entry, AttrEntry::value).add_message(AttrValue::shape, dims);
}

/// Each input is an argument or a constant, which a graph knows by its node's name alone.
void addNode(pbf_writer& graph, Message original) {
  pbf_writer node(graph, GraphDef::node);
  for (uint32_t field : {NodeDef::name, NodeDef::op, NodeDef::attr})
    for (std::string_view bytes : original.strings(field))
      node.add_bytes(field, bytes.data(), bytes.size());
  for (std::string_view input : original.strings(NodeDef::input))
    node.add_string(NodeDef::input, std::string(input.substr(0, input.find(':'))));
}

} // namespace

std::vector<Shape> inferShapes(const std::string& graphDef, const std::vector<Shape>& arguments) {
  Message function = Message(graphDef).message(GraphDef::library).message(FunctionDefLibrary::function);
  Message signature = function.message(FunctionDef::signature);
  std::vector<Message> nodes = function.messages(FunctionDef::node_def);
  std::string plain;
  pbf_writer writer(plain);
  pbf_writer(writer, GraphDef::versions).add_int32(VersionDef::producer, kGraphVersion);
  for (size_t index = 0; Message argument : signature.messages(OpDef::input_arg))
    addPlaceholder(writer, argument, arguments.at(index++));
  for (Message node : nodes)
    addNode(writer, node);

  Status status;
  Owned<TF_Graph> graph(TF_NewGraph());
  Owned<TF_ImportGraphDefOptions> options(TF_NewImportGraphDefOptions());
  Owned<TF_Buffer> buffer(TF_NewBufferFromString(plain.data(), plain.size()));
  TF_GraphImportGraphDef(graph.get(), buffer.get(), options.get(), status);
  if (TF_GetCode(status) != 0)
    return {};
  TF_Output output{
      TF_GraphOperationByName(graph.get(), std::string(nodes.back().bytes(NodeDef::name)).c_str())};
  std::vector<Shape> shapes;
  for (int count = std::ssize(signature.messages(OpDef::output_arg)); output.index < count; ++output.index) {
    int rank = TF_GraphGetTensorNumDims(graph.get(), output, status);
    std::vector<int64_t> dims(std::max(rank, 0));
    TF_GraphGetTensorShape(graph.get(), output, dims.data(), rank, status);
    status.check();
    shapes.push_back(rank < 0 ? Shape::unranked() : Shape(dims));
  }
  return shapes;
}

} // namespace tensorspool::interop
