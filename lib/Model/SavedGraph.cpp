#include "tensorspool/Model/SavedGraph.h"

#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/StringExtras.h>

#include <set>

namespace tensorspool {

namespace fs = std::filesystem;
using namespace proto;
using llvm::StringRef;
using runtime::Code;
using runtime::require;

namespace {

constexpr std::string_view kInitSignature = "__saved_model_init_op";

[[noreturn]] void failKeras(const fs::path& path) {
  fail(Code::InvalidArgument, "'", path.string(),
       "' is in Keras's own format, which holds no graph. Export it as a ",
       "SavedModel first: keras.models.load_model(path).export(\"saved_model\")");
}

fs::path graphFileIn(const fs::path& folder) {
  std::error_code ignored;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"})
    if (fs::exists(folder / name, ignored))
      return folder / name;
  if (fs::exists(folder / "model.weights.h5", ignored))
    failKeras(folder);
  fail(Code::NotFound, "The folder '", folder.string(), "' holds no saved_model.pb or saved_model.pbtxt");
}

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
  }
  std::ranges::sort(endpoints, {}, &Endpoint::key);
  return endpoints;
}

} // namespace

SavedGraph::SavedGraph(const fs::path& path, const std::vector<std::string>& tags) {
  std::error_code error;
  fs::path given = fs::canonical(path, error);
  if (error)
    fail(Code::NotFound, "Cannot open '", path.string(), "': ", error.message());
  fs::path file = fs::is_directory(given, error) ? graphFileIn(given) : given;
  folder_ = file.parent_path();

  StringRef content = read(file);
  if (content.starts_with("\x89HDF") || (content.starts_with("PK") && path.extension() == ".keras"))
    failKeras(path);
  if (content.starts_with("version https://git-lfs"))
    fail(Code::DataLoss, "'", file.string(),
         "' is only a Git LFS pointer. Fetch the model with `git lfs pull`");
  try {
    if (isText(content))
      content = converted_ = fromText(content.contains("meta_graphs") ? "SavedModel" : "GraphDef", content);
    if (content.empty())
      fail(Code::DataLoss, "It holds no nodes");
    if (holdsSavedModel(content))
      chooseMetaGraph(Message(content), tags);
    else
      graphDef_ = content;
  } catch (runtime::Error& cause) {
    if (cause.code == Code::DataLoss)
      cause.message = "'" + file.string() + "' is not a whole SavedModel or GraphDef. " + cause.message;
    throw;
  }
}

std::string_view SavedGraph::read(const fs::path& file) {
  std::unique_ptr<llvm::MemoryBuffer>& buffer = files_[file];
  if (buffer)
    return buffer->getBuffer();
  std::error_code error;
  fs::path real = fs::canonical(file, error);
  if (error)
    fail(Code::NotFound, "The model needs the file '", file.string(), "': ", error.message());
  require(*real.lexically_relative(folder_).begin() != "..", "'", file.string(),
          "' is a link that leads out of the model's folder. Load a copy made with `cp -rL`");
  require(fs::is_regular_file(real, error), "'", file.string(), "' is not a regular file");
  auto opened =
      llvm::MemoryBuffer::getFile(real.string(), /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!opened)
    fail(Code::FailedPrecondition, "Cannot read '", file.string(), "': ", opened.getError().message());
  buffer = std::move(*opened);
  return buffer->getBuffer();
}

void SavedGraph::chooseMetaGraph(Message savedModel, const std::vector<std::string>& tags) {
  std::set<std::string_view> wanted(tags.begin(), tags.end());
  std::vector<std::string> offered;
  for (Message metaGraph : savedModel.messages(SavedModel::meta_graphs)) {
    auto own = metaGraph.message(MetaGraphDef::meta_info_def).strings(MetaInfoDef::tags);
    if (std::set(own.begin(), own.end()) == wanted) {
      metaGraph_ = metaGraph;
      graphDef_ = metaGraph.bytes(MetaGraphDef::graph_def);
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
  return {readEndpoints(*signature, SignatureDef::inputs), readEndpoints(*signature, SignatureDef::outputs)};
}

/// TensorFlow restores the checkpoint, and then runs the init op.
std::map<std::string, Assignment> SavedGraph::findInitialValues() const {
  std::vector<std::string_view> nodes{
      metaGraph_.message(MetaGraphDef::saver_def).bytes(SaverDef::restore_op_name)};
  if (auto signature = metaGraph_.lookUp(MetaGraphDef::signature_def, kInitSignature))
    nodes.push_back(
        signature->lookUp(SignatureDef::outputs, kInitSignature).value_or(Message()).bytes(TensorInfo::name));
  for (const char* name : {"saved_model_main_op", "legacy_init_op"})
    if (auto collection = metaGraph_.lookUp(MetaGraphDef::collection_def, name))
      nodes.push_back(collection->message(CollectionDef::node_list).bytes(NodeList::value));

  std::map<std::string, Assignment> assignments;
  for (std::string_view node : nodes)
    if (!node.empty())
      for (auto& [variable, assignment] : findAssignments(graphDef_, std::string(node)))
        assignments[variable] = std::move(assignment);
  return assignments;
}

runtime::Tensor SavedGraph::initialValue(const std::string& variable) {
  if (!assignments_)
    assignments_ = findInitialValues();
  auto found = assignments_->find(variable);
  if (found == assignments_->end())
    return {};
  const auto& [key, slice, constant] = found->second;
  if (constant)
    return constant();
  if (!checkpoint_)
    checkpoint_.emplace(
        [this](const std::string& suffix) { return read(folder_ / "variables" / ("variables" + suffix)); });
  return checkpoint_->read(key, slice);
}

} // namespace tensorspool
