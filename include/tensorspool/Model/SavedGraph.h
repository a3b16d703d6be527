#pragma once

#include "tensorspool/Import/Resources.h"
#include "tensorspool/Import/Survey.h"
#include "tensorspool/Model/Checkpoint.h"
#include "tensorspool/Model/ModelFiles.h"

namespace tensorspool {

/// An input or output of a model.
struct Endpoint {
  std::string key;    ///< What users call it.
  std::string tensor; ///< What the graph calls it.
  runtime::TensorType type;
  runtime::Tensor defaultValue; ///< Of an input that may be left out.
};

struct Interface {
  std::vector<Endpoint> inputs, outputs;
  std::vector<std::string> targets; ///< The nodes that a signature without outputs runs.

  GraphSignature signature() const;
};

/// A file that comes with a model, and the tensor through which the init op is told where it is.
struct Asset {
  std::string tensor;
  std::filesystem::path path;
};

/// A SavedModel, a checkpoint's MetaGraphDef or a GraphDef on disk, binary or text. Everything here throws
/// runtime::Error.
class SavedGraph {
public:
  SavedGraph(const std::filesystem::path& path, const std::vector<std::string>& tags);
  SavedGraph(const SavedGraph&) = delete;

  std::string_view graphDef() const { return graphDef_; }
  std::string_view opList() const;
  bool isSavedModel() const { return isSavedModel_; }
  bool hasCheckpoint() const { return metaGraph_.has(proto::MetaGraphDef::saver_def); }
  ModelFiles& files() { return files_; }

  std::vector<std::string> signatureNames() const;
  /// Its inputs and outputs are sorted by key.
  Interface signature(const std::string& name) const;

  /// From the checkpoint. Has no value if that has none.
  runtime::Tensor savedValue(const ResourceName& variable);
  /// The keys and values of a table in the checkpoint, or nothing.
  std::vector<runtime::Tensor> savedEntries(const ResourceName& table, bool isMutable);
  /// The nodes to run once, after the checkpoint is restored.
  std::vector<std::string> initOps() const;
  std::vector<Asset> assets() const;

private:
  void parse(std::string_view content, const std::vector<std::string>& tags);
  void chooseMetaGraph(proto::Message savedModel, const std::vector<std::string>& tags);
  proto::Message collection(std::string_view name) const;
  const std::map<ResourceName, std::vector<StoredTensor>>& restored();
  runtime::Tensor read(const StoredTensor& stored);

  ModelFiles files_;
  std::string converted_; ///< From the text format.
  std::string_view graphDef_;
  proto::Message metaGraph_;
  bool isSavedModel_ = false;
  std::optional<Checkpoint> checkpoint_;
  std::optional<std::map<ResourceName, std::vector<StoredTensor>>> restored_;
  std::optional<std::map<ResourceName, std::string>> capturedKeys_;
};

} // namespace tensorspool
