#include "NodeFunctions.h"

#include "tensorspool/Proto/Message.h"
#include "tensorspool/TensorFlow/Eager.h"

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mutex>
#include <protozero/pbf_writer.hpp>

namespace tensorspool::interop {

using namespace proto;
using protozero::pbf_writer;

namespace {

std::string definitionOf(const std::string& op) {
  Status status;
  Owned<TF_Graph> graph(TF_NewGraph());
  Owned<TF_Buffer> buffer(TF_NewBuffer());
  TF_GraphGetOpDef(graph.get(), op.c_str(), buffer.get(), status);
  status.check();
  return {static_cast<const char*>(buffer->data), buffer->length};
}

/// The last of a field counts, so this renames the op by appending.
std::string signatureOf(Message op, const std::string& name) {
  std::string signature(op.serialized());
  pbf_writer writer(signature);
  writer.add_string(OpDef::name, name);
  {
    pbf_writer attribute(writer, OpDef::attr);
    attribute.add_string(AttrDef::name, kNodeAttribute);
    attribute.add_string(AttrDef::type, "string");
  }
  return signature;
}

std::string functionOf(Message op, const std::string& name) {
  std::string function;
  pbf_writer writer(function);
  writer.add_message(FunctionDef::signature, signatureOf(op, name));
  {
    pbf_writer node(writer, FunctionDef::node_def);
    node.add_string(NodeDef::name, "Node");
    node.add_string(NodeDef::op, std::string(op.bytes(OpDef::name)));
    for (Message input : op.messages(OpDef::input_arg))
      node.add_string(NodeDef::input, std::string(input.bytes(ArgDef::name)));
    for (Message attribute : op.messages(OpDef::attr)) {
      std::string key(attribute.bytes(AttrDef::name));
      pbf_writer entry(node, NodeDef::attr);
      entry.add_string(AttrEntry::key, key);
      pbf_writer(entry, AttrEntry::value).add_string(AttrValue::placeholder, key);
    }
  }
  for (Message output : op.messages(OpDef::output_arg)) {
    std::string key(output.bytes(ArgDef::name));
    bool isList = output.has(ArgDef::number_attr) || output.has(ArgDef::type_list_attr);
    pbf_writer entry(writer, FunctionDef::ret);
    entry.add_string(StringEntry::key, key);
    entry.add_string(StringEntry::value, "Node:" + key + (isList ? "" : ":0"));
  }
  return function;
}

std::string updatesFunction(const std::string& op, runtime::DType dtype, int count, const std::string& name) {
  std::string function, signature;
  pbf_writer writer(function), declaration(signature);
  declaration.add_string(OpDef::name, name);
  declaration.add_bool(OpDef::is_stateful, true);
  for (int index = 0; index < count; ++index) {
    std::string number = std::to_string(index), update = "update" + number;
    {
      pbf_writer node(writer, FunctionDef::node_def);
      node.add_string(NodeDef::name, update);
      node.add_string(NodeDef::op, op);
      for (auto [input, type] : {std::pair("handle", runtime::DType::Resource), std::pair("value", dtype)}) {
        node.add_string(NodeDef::input, input + number);
        pbf_writer argument(declaration, OpDef::input_arg);
        argument.add_string(ArgDef::name, input + number);
        argument.add_int32(ArgDef::type, static_cast<int>(type));
      }
      pbf_writer entry(node, NodeDef::attr);
      entry.add_string(AttrEntry::key, "dtype");
      pbf_writer(entry, AttrEntry::value).add_int32(AttrValue::type, static_cast<int>(dtype));
    }
    declaration.add_string(OpDef::control_output, update);
    pbf_writer entry(writer, FunctionDef::control_ret);
    entry.add_string(StringEntry::key, update);
    entry.add_string(StringEntry::value, update);
  }
  writer.add_message(FunctionDef::signature, signature);
  return function;
}

std::string defined(std::string name, llvm::function_ref<std::string(const std::string&)> define) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (!TFE_ContextHasFunction(eagerContext(), name.c_str())) {
    std::string function = define(name);
    Status status;
    TFE_ContextAddFunctionDef(eagerContext(), function.data(), function.size(), status);
    status.check();
  }
  return name;
}

} // namespace

std::string nodeFunctionFor(const std::string& op) {
  return defined("__tensorspool_node_" + op,
                 [&](const std::string& name) { return functionOf(Message(definitionOf(op)), name); });
}

std::string updatesFunctionFor(const std::string& op, runtime::DType dtype, int count) {
  return defined("__tensorspool_" + op + "_" + std::string(nameOf(dtype)) + "_" + std::to_string(count),
                 [&](const std::string& name) { return updatesFunction(op, dtype, count, name); });
}

} // namespace tensorspool::interop
