#pragma once

#include "tensorspool/Import/Survey.h"
#include "tensorspool/Model/Checkpoint.h"
#include "tensorspool/Proto/Message.h"

#include <filesystem>
#include <llvm/Support/MemoryBuffer.h>

namespace tensorspool {

/// An input or output of a model.
struct Endpoint {
  std::string key;    ///< What users call it.
  std::string tensor; ///< What the graph calls it.
  runtime::TensorType type;
};

struct Interface {
  std::vector<Endpoint> inputs, outputs;
};

/// A SavedModel or a GraphDef on disk, binary or text. Everything here throws runtime::Error.
class SavedGraph {
public:
  SavedGraph(const std::filesystem::path& path, const std::vector<std::string>& tags);
  SavedGraph(const SavedGraph&) = delete;

  std::string_view graphDef() const { return graphDef_; }
  std::string_view opList() const;
  bool isSavedModel() const { return !metaGraph_.serialized().empty(); }

  std::vector<std::string> signatureNames() const;
  /// Its inputs and outputs are sorted by key.
  Interface signature(const std::string& name) const;

  /// From the checkpoint, or else from a constant initialiser. Has no value if there is neither.
  runtime::Tensor initialValue(const std::string& variable);

private:
  std::string_view read(const std::filesystem::path& file);
  void chooseMetaGraph(proto::Message savedModel, const std::vector<std::string>& tags);
  std::map<std::string, Assignment> findInitialValues() const;

  std::filesystem::path folder_;
  std::map<std::filesystem::path, std::unique_ptr<llvm::MemoryBuffer>> files_;
  std::string converted_; ///< From the text format.
  std::string_view graphDef_;
  proto::Message metaGraph_;
  std::optional<std::map<std::string, Assignment>> assignments_;
  std::optional<Checkpoint> checkpoint_;
};

} // namespace tensorspool
