#include "tensorspool/Xla/ExportGraph.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/Signatures.h"
#include "tensorspool/Proto/Message.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <protozero/pbf_writer.hpp>

using namespace mlir;

namespace tensorspool::xla {
namespace {

using namespace proto;
using Writer = protozero::pbf_writer;

/// protozero drops a nested message that stays empty, and an empty shape or list means something.
std::string message(function_ref<void(Writer&)> write) {
  std::string bytes;
  Writer writer(bytes);
  write(writer);
  return bytes;
}

int dataTypeOf(Type type) { return static_cast<int>(tf::dtypeOf(type)); }

std::string shapeMessage(ArrayRef<int64_t> dims, bool unranked = false) {
  return message([&](Writer& shape) {
    for (int64_t dim : dims)
      shape.add_message(TensorShapeProto::dim,
                        message([&](Writer& one) { one.add_int64(Dim::size, std::max<int64_t>(dim, -1)); }));
    if (unranked)
      shape.add_bool(TensorShapeProto::unknown_rank, true);
  });
}

std::string tensorMessage(DenseElementsAttr elements) {
  runtime::Tensor tensor = tf::toTensor(elements);
  return message([&](Writer& out) {
    out.add_enum(TensorProto::dtype, dataTypeOf(elements.getType()));
    out.add_message(TensorProto::tensor_shape, shapeMessage(elements.getType().getShape()));
    if (tensor.bytes() > 0)
      out.add_bytes(TensorProto::tensor_content, tensor.data<char>(), tensor.bytes());
  });
}

/// An AttrValue and a ListValue number their fields alike, but for functions.
void writeValue(Writer& out, Attribute attribute, bool inList) {
  if (auto truth = dyn_cast<BoolAttr>(attribute))
    out.add_bool(AttrValue::b, truth.getValue());
  else if (auto integer = dyn_cast<IntegerAttr>(attribute))
    out.add_int64(AttrValue::i, integer.getValue().getSExtValue());
  else if (auto real = dyn_cast<FloatAttr>(attribute))
    out.add_float(AttrValue::f, static_cast<float>(real.getValueAsDouble()));
  else if (auto text = dyn_cast<StringAttr>(attribute))
    out.add_bytes(AttrValue::s, text.str());
  else if (auto type = dyn_cast<TypeAttr>(attribute))
    out.add_enum(AttrValue::type, dataTypeOf(type.getValue()));
  else if (auto shape = dyn_cast<tf::ShapeAttr>(attribute))
    out.add_message(AttrValue::shape, shapeMessage(shape.getDims(), shape.getUnranked()));
  else if (auto elements = dyn_cast<DenseIntOrFPElementsAttr>(attribute))
    out.add_message(AttrValue::tensor, tensorMessage(elements));
  else if (auto function = dyn_cast<FlatSymbolRefAttr>(attribute))
    out.add_message(inList ? ListValue::func : AttrValue::func, message([&](Writer& named) {
                      named.add_string(NameAttrList::name, function.getValue().str());
                    }));
  else if (auto list = dyn_cast<ArrayAttr>(attribute); list && !inList)
    out.add_message(AttrValue::list, message([&](Writer& items) {
                      for (Attribute item : list)
                        writeValue(items, item, true);
                    }));
  else
    runtime::fail(runtime::Code::Unimplemented, "it has an attribute that XLA cannot take");
}

void writeAttribute(Writer& out, uint32_t field, StringRef name, Attribute value) {
  Writer entry(out, field);
  entry.add_string(AttrEntry::key, name.str());
  entry.add_message(AttrEntry::value, message([&](Writer& inner) { writeValue(inner, value, false); }));
}

/// Ends in where the node came from, for the errors of XLA's own.
std::string nodeName(Operation* op, int number) {
  runtime::Origin origin = tf::originOf(op->getLoc());
  std::string name = llvm::formatv("n{0}/{1}/{2}/-/{3}", number, tfName(op), origin.function, origin.node);
  std::ranges::replace_if(
      name, [](char c) { return !llvm::isAlnum(c) && !StringRef("_./-").contains(c); }, '_');
  return name;
}

void writeSignature(Writer& out, func::FuncOp function, StringRef name) {
  Writer signature(out, FunctionDef::signature);
  signature.add_string(OpDef::name, name.str());
  for (auto [field, stem, types] : {std::tuple(OpDef::input_arg, "argument", function.getArgumentTypes()),
                                    std::tuple(OpDef::output_arg, "result", function.getResultTypes())})
    for (auto [index, type] : llvm::enumerate(types)) {
      Writer argument(signature, field);
      argument.add_string(ArgDef::name, stem + std::to_string(index));
      argument.add_enum(ArgDef::type, dataTypeOf(type));
    }
}

void writeFunction(Writer& out, func::FuncOp function, StringRef name) {
  writeSignature(out, function, name);
  DenseMap<Value, std::string> names;
  for (BlockArgument argument : function.getArguments())
    names[argument] = "argument" + std::to_string(argument.getArgNumber());
  for (auto [number, op] : llvm::enumerate(function.front().without_terminator())) {
    std::optional<std::vector<std::string>> outputs = completeAttributes(&op);
    if (!outputs)
      throw runtime::Error(runtime::Code::Unimplemented, "it uses an op that is not one of TensorFlow's own",
                           tf::originOf(op.getLoc()));
    Writer node(out, FunctionDef::node_def);
    std::string own = nodeName(&op, number);
    node.add_string(NodeDef::name, own);
    node.add_string(NodeDef::op, tfName(&op).str());
    for (Value operand : op.getOperands())
      node.add_string(NodeDef::input, names[operand]);
    for (NamedAttribute attribute : op.getAttrs())
      if (!isa<UnitAttr>(attribute.getValue()) /* The compiler's own marks. */)
        writeAttribute(node, NodeDef::attr, attribute.getName(), attribute.getValue());
    for (auto [result, output] : llvm::zip(op.getResults(), *outputs))
      names[result] = own + ":" + output;
  }
  for (auto [index, result] : llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Writer entry(out, FunctionDef::ret);
    entry.add_string(StringEntry::key, "result" + std::to_string(index));
    entry.add_string(StringEntry::value, names[result]);
  }
}

} // namespace

std::string exportGraph(ModuleOp module, StringRef name, bool wholeLoops) {
  outlineRegions(module, name);
  if (wholeLoops)
    compileLoopsWhole(module, name);
  return message([&](Writer& graph) {
    Writer library(graph, GraphDef::library);
    for (auto function : module.getOps<func::FuncOp>()) {
      Writer out(library, FunctionDefLibrary::function);
      bool isMain = function.getName() == "main";
      writeFunction(out, function, isMain ? name : function.getName());
      for (StringRef mark : {"_XlaMustCompile", "_noinline"})
        if (isMain)
          writeAttribute(out, FunctionDef::attr, mark, BoolAttr::get(module.getContext(), true));
    }
  });
}

} // namespace tensorspool::xla
