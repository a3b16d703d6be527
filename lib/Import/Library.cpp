#include "Library.h"

#include "tensorspool/runtime/Error.h"

namespace tensorspool::importer {

using llvm::StringRef;
using proto::Message;

namespace {

constexpr StringRef kOpTable[] = {
#include "OpTable.inc"
};

llvm::SmallVector<StringRef> partsOf(StringRef text, char separator, bool keepEmpty = false) {
  llvm::SmallVector<StringRef> parts;
  text.split(parts, separator, -1, keepEmpty);
  return parts;
}

std::vector<OpSignature::Argument> parseArguments(StringRef column) {
  std::vector<OpSignature::Argument> arguments;
  for (StringRef text : partsOf(column, ';')) {
    OpSignature::Argument& argument = arguments.emplace_back();
    if (text.contains('='))
      std::tie(argument.name, text) = text.split('=');
    argument.isReference = text.consume_front("&");
    if (text.contains('*'))
      std::tie(argument.countAttribute, text) = text.split('*');
    if (text.getAsInteger(10, argument.dataType))
      argument.typeAttribute = text;
  }
  return arguments;
}

std::optional<OpSignature> builtInSignature(StringRef op) {
  const StringRef* row =
      llvm::partition_point(kOpTable, [&](StringRef row) { return row.split('|').first < op; });
  if (row == std::end(kOpTable) || row->split('|').first != op)
    return {};
  llvm::SmallVector<StringRef> columns = partsOf(*row, '|', /*keepEmpty=*/true);
  OpSignature signature{parseArguments(columns[2]), parseArguments(columns[3]), {}, !columns[1].empty()};
  for (StringRef text : partsOf(columns[4], ';')) {
    auto [declaration, value] = text.split('=');
    auto [name, kind] = declaration.split(':');
    signature.attributes.push_back({name, kind});
    if (text.contains('='))
      signature.attributes.back().defaultValue = proto::fromText("AttrValue", value);
  }
  return signature;
}

std::vector<OpSignature::Argument> decodeArguments(Message opDef, uint32_t field) {
  using namespace proto::ArgDef;
  std::vector<OpSignature::Argument> arguments;
  for (Message argument : opDef.messages(field)) {
    StringRef single = argument.bytes(type_attr);
    arguments.push_back({argument.bytes(name), argument.integer(type),
                         single.empty() ? StringRef(argument.bytes(type_list_attr)) : single,
                         argument.bytes(number_attr), argument.integer(is_ref) != 0});
  }
  return arguments;
}

OpSignature decodeSignature(Message opDef) {
  using namespace proto;
  OpSignature signature{decodeArguments(opDef, OpDef::input_arg),
                        decodeArguments(opDef, OpDef::output_arg),
                        {},
                        opDef.integer(OpDef::is_stateful) != 0};
  for (Message attribute : opDef.messages(OpDef::attr)) {
    signature.attributes.push_back({attribute.bytes(AttrDef::name), attribute.bytes(AttrDef::type)});
    if (attribute.has(AttrDef::default_value))
      signature.attributes.back().defaultValue = attribute.bytes(AttrDef::default_value);
  }
  return signature;
}

StringRef textAttribute(Message function, std::string_view name) {
  return function.entry(proto::FunctionDef::attr, name).bytes(proto::AttrValue::s);
}

/// Empty for the two halves of a gradient, whose arguments differ from one implementation to the next.
StringRef interfaceOf(Message function) {
  bool isHalf = !textAttribute(function, "forward_function_name").empty() ||
                !textAttribute(function, "backward_function_name").empty();
  return isHalf ? "" : textAttribute(function, "api_implements");
}

bool prefersCpu(Message function) { return textAttribute(function, "api_preferred_device") == "CPU"; }

} // namespace

Library::Library(Message graphDef, Message opList) {
  using namespace proto;
  for (Message library : graphDef.messages(GraphDef::library))
    for (Message function : library.messages(FunctionDefLibrary::function)) {
      StringRef name = function.message(FunctionDef::signature).bytes(OpDef::name);
      functions_[name] = function;
      if (prefersCpu(function) && !interfaceOf(function).empty())
        cpuImplementations_[interfaceOf(function)] = name;
    }
  for (Message op : opList.messages(OpList::op))
    customOps_[op.bytes(OpDef::name)] = op;
}

const OpSignature* Library::signature(StringRef op) {
  if (auto known = signatures_.find(op); known != signatures_.end())
    return &known->second;
  std::optional<OpSignature> signature = builtInSignature(op);
  if (const Message* definition = function(op)) {
    runtime::require(!signature, "The function '", op.str(), "' has the name of an op");
    signature = decodeSignature(definition->message(proto::FunctionDef::signature));
  } else if (!signature && customOps_.contains(op))
    signature = decodeSignature(customOps_[op]);
  return signature ? &(signatures_[op] = std::move(*signature)) : nullptr;
}

StringRef Library::implementationOf(StringRef name) const {
  const Message* called = cpuImplementations_.empty() ? nullptr : function(name);
  StringRef chosen = called && !prefersCpu(*called) ? cpuImplementations_.lookup(interfaceOf(*called)) : "";
  return chosen.empty() ? name : chosen;
}

const Message* Library::function(StringRef name) const {
  auto found = functions_.find(name);
  return found == functions_.end() || name.empty() ? nullptr : &found->second;
}

llvm::SmallVector<StringRef> functionsNamedBy(Message node, const Library& library) {
  using namespace proto;
  llvm::SmallVector<StringRef> names{node.bytes(NodeDef::op)};
  for (const auto& [name, value] : node.entries(NodeDef::attr)) {
    names.push_back(value.message(AttrValue::func).bytes(NameAttrList::name));
    for (Message item : value.message(AttrValue::list).messages(ListValue::func))
      names.push_back(item.bytes(NameAttrList::name));
  }
  llvm::erase_if(names, [&](StringRef name) { return !library.function(name); });
  return names;
}

} // namespace tensorspool::importer
