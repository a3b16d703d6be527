#include "tensorspool/Model/SavedGraph.h"

#include "ObjectGraph.h"
#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/StringExtras.h>

namespace tensorspool {

namespace fs = std::filesystem;
using namespace proto;
using llvm::StringRef;
using runtime::Code;
using runtime::Tensor;

namespace {

constexpr std::string_view kInitSignature = "__saved_model_init_op";

/// A binary graph soon has a field tag that is a control character.
bool isText(StringRef content) {
  return llvm::none_of(content.take_front(4096),
                       [](unsigned char c) { return c < ' ' && !llvm::isSpace(c); });
}

/// A SavedModel starts with its version, a number. Without one, it has no field in common with a graph's
/// nodes.
bool holdsSavedModel(StringRef binary) {
  constexpr char kFirstFieldAsNumber = 0x08;
  return binary.starts_with(kFirstFieldAsNumber) || !Message(binary).has(GraphDef::node);
}

/// The second field of a MetaGraphDef is a graph, whose nodes have ops. That of a GraphDef holds functions,
/// which have no field of that number.
bool holdsMetaGraph(StringRef binary) {
  std::vector<Message> nodes = Message(binary).message(MetaGraphDef::graph_def).messages(GraphDef::node);
  return !nodes.empty() && nodes[0].has(NodeDef::op);
}

std::string_view messageOfText(StringRef text) {
  std::string field = firstFieldName(text);
  if (field == "saved_model_schema_version" || field == "meta_graphs")
    return "SavedModel";
  return field.ends_with("_def") ? "MetaGraphDef" : "GraphDef";
}

template <class Range>
std::string quoted(const Range& names) {
  std::string text;
  for (StringRef name : names)
    text += (text.empty() ? "'" : ", '") + name.str() + "'";
  return "[" + text + "]";
}

std::vector<Endpoint> readEndpoints(Message signature, uint32_t field) {
  std::vector<Endpoint> endpoints;
  for (const auto& [key, info] : signature.entries(field)) {
    if (!info.has(TensorInfo::name))
      fail(Code::Unimplemented, "'", key,
           "' is a sparse or composite tensor. Name its parts as inputs or outputs");
    Endpoint& endpoint = endpoints.emplace_back(std::string(key), std::string(info.bytes(TensorInfo::name)));
    if (int64_t dtype = info.integer(TensorInfo::dtype))
      endpoint.type.dtype = decodeDType(dtype);
    if (info.has(TensorInfo::tensor_shape))
      endpoint.type.shape = decodeShape(info.message(TensorInfo::tensor_shape));
    if (auto value = signature.lookUp(SignatureDef::defaults, key); value && field == SignatureDef::inputs)
      endpoint.defaultValue = decodeFullTensor(*value);
    runtime::require(!endpoint.defaultValue.hasValue() ||
                         endpoint.defaultValue.dtype() == endpoint.type.dtype,
                     "The default value of '", key, "' is not of its dtype");
  }
  std::ranges::sort(endpoints, {}, &Endpoint::key);
  return endpoints;
}

} // namespace

SavedGraph::SavedGraph(const fs::path& path, const std::vector<std::string>& tags) : files_(path) {
  try {
    parse(files_.read(files_.graphFile()), tags);
  } catch (runtime::Error& cause) {
    if (cause.code == Code::DataLoss)
      cause.message =
          "'" + files_.graphFile().string() + "' is not a whole SavedModel or GraphDef. " + cause.message;
    throw;
  }
}

void SavedGraph::parse(std::string_view content, const std::vector<std::string>& tags) {
  if (isText(content))
    content = converted_ = fromText(messageOfText(content), content);
  if (content.empty())
    fail(Code::DataLoss, "It holds no nodes");
  isSavedModel_ = holdsSavedModel(content);
  if (isSavedModel_)
    chooseMetaGraph(Message(content), tags);
  else if (holdsMetaGraph(content))
    metaGraph_ = Message(content);
  graphDef_ = metaGraph_.serialized().empty() ? content : metaGraph_.bytes(MetaGraphDef::graph_def);
}

void SavedGraph::chooseMetaGraph(Message savedModel, const std::vector<std::string>& tags) {
  std::set<std::string_view> wanted(tags.begin(), tags.end());
  std::vector<std::string> offered;
  for (Message metaGraph : savedModel.messages(SavedModel::meta_graphs)) {
    auto own = metaGraph.message(MetaGraphDef::meta_info_def).strings(MetaInfoDef::tags);
    if (std::set(own.begin(), own.end()) == wanted) {
      metaGraph_ = metaGraph;
      return;
    }
    offered.push_back(quoted(own));
  }
  if (offered.empty())
    fail(Code::DataLoss, "It holds no graph");
  fail(Code::InvalidArgument, "The model has no graph with the tags ", quoted(tags), ". It has ",
       llvm::join(offered, " and "));
}

std::string_view SavedGraph::opList() const {
  return metaGraph_.message(MetaGraphDef::meta_info_def).bytes(MetaInfoDef::stripped_op_list);
}

std::vector<std::string> SavedGraph::signatureNames() const {
  std::vector<std::string> names;
  for (const auto& [name, signature] : metaGraph_.entries(MetaGraphDef::signature_def))
    if (!name.starts_with("__saved_model_"))
      names.emplace_back(name);
  llvm::sort(names);
  return names;
}

Interface SavedGraph::signature(const std::string& name) const {
  std::optional<Message> signature = metaGraph_.lookUp(MetaGraphDef::signature_def, name);
  if (!signature)
    fail(Code::InvalidArgument, "The model has no signature '", name, "'. Choose one of ",
         quoted(signatureNames()), ", or name the inputs and outputs");
  Interface interface{readEndpoints(*signature, SignatureDef::inputs),
                      readEndpoints(*signature, SignatureDef::outputs)};
  if (interface.outputs.empty())
    interface.targets = callsOfSignature(metaGraph_, name);
  return interface;
}

Message SavedGraph::collection(std::string_view name) const {
  return metaGraph_.entry(MetaGraphDef::collection_def, name);
}

std::vector<std::string> SavedGraph::initOps() const {
  if (auto output = metaGraph_.entry(MetaGraphDef::signature_def, kInitSignature)
                        .lookUp(SignatureDef::outputs, kInitSignature))
    return {std::string(output->bytes(TensorInfo::name))};
  // Whoever restores a checkpoint, or imports a frozen graph, goes on to fill its tables.
  for (const char* name : {"saved_model_main_op", "legacy_init_op", isSavedModel_ ? "" : "table_initializer"})
    if (auto nodes = collection(name).message(CollectionDef::node_list).strings(NodeList::value);
        !nodes.empty())
      return {nodes.begin(), nodes.end()};
  std::vector<std::string> fillers;
  if (metaGraph_.serialized().empty())
    for (Message node : Message(graphDef_).messages(GraphDef::node))
      if (StringRef op = node.bytes(NodeDef::op);
          op.starts_with("InitializeTable") || op == "LookupTableImportV2")
        fillers.emplace_back(node.bytes(NodeDef::name));
  return fillers;
}

std::vector<Asset> SavedGraph::assets() const {
  std::vector<Message> definitions = metaGraph_.messages(MetaGraphDef::asset_file_def);
  if (definitions.empty())
    for (Message any :
         collection("saved_model_assets").message(CollectionDef::any_list).messages(AnyList::value))
      definitions.push_back(any.message(Any::value));
  std::map<std::string_view, std::string_view> byTensor;
  for (Message asset : definitions)
    byTensor[asset.message(AssetFileDef::tensor_info).bytes(TensorInfo::name)] =
        asset.bytes(AssetFileDef::filename);
  std::vector<Asset> assets;
  for (auto [tensor, file] : byTensor)
    assets.push_back({std::string(tensor), files_.folder() / "assets" / file});
  return assets;
}

const std::map<ResourceName, std::vector<StoredTensor>>& SavedGraph::restored() {
  if (!restored_) {
    std::string restoreOp(metaGraph_.message(MetaGraphDef::saver_def).bytes(SaverDef::restore_op_name));
    restored_ = restoreOp.empty() ? decltype(restored_)::value_type() : findRestored(graphDef_, restoreOp);
  }
  return *restored_;
}

Tensor SavedGraph::read(const StoredTensor& stored) {
  if (!checkpoint_) {
    fs::path prefix = isSavedModel_ ? files_.folder() / "variables" / "variables" : files_.checkpoint();
    checkpoint_.emplace(
        [=, this](const std::string& suffix) { return files_.read(prefix.string() + suffix); });
  }
  Tensor value = checkpoint_->read(stored.key, stored.slice);
  if (!stored.reshaped)
    return value;
  runtime::require(stored.reshaped->isFull() && stored.reshaped->size() == value.size(), "The saved value '",
                   stored.key, "' of shape ", value.shape(), " cannot take the shape ", *stored.reshaped);
  return value.view(*stored.reshaped);
}

Tensor SavedGraph::savedValue(const ResourceName& variable) {
  if (auto found = restored().find(variable); found != restored().end())
    return found->second.size() == 1 ? read(found->second[0]) : Tensor();
  // The restore op of a Keras 3 model sets copies of the variables that its signatures use.
  if (!capturedKeys_ && !restored().empty() && metaGraph_.has(MetaGraphDef::object_graph_def)) {
    Tensor objects = read({"_CHECKPOINTABLE_OBJECT_GRAPH"});
    if (objects.dtype() != runtime::DType::String || objects.size() != 1)
      fail(Code::DataLoss, "The checkpoint's object graph is corrupt");
    capturedKeys_ = capturedVariableKeys(metaGraph_, Message(objects.object<runtime::String>()->text));
  }
  return capturedKeys_ && capturedKeys_->contains(variable) ? read({capturedKeys_->at(variable)}) : Tensor();
}

std::vector<Tensor> SavedGraph::savedEntries(const ResourceName& table, bool isMutable) {
  auto found = restored().find(table);
  if (found != restored().end() && found->second.size() == 2)
    return {read(found->second[0]), read(found->second[1])};
  if (found != restored().end() || (isMutable && restored().contains({})))
    fail(Code::Unimplemented, "The table '", table.name, "' is restored in a way that is not supported");
  return {};
}

} // namespace tensorspool
