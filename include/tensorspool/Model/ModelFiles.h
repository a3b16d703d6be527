#pragma once

#include <filesystem>
#include <llvm/Support/MemoryBuffer.h>
#include <map>

namespace tensorspool {

/// Finds a model's files from the path that a user gives, and reads those alone. Throws runtime::Error.
class ModelFiles {
public:
  explicit ModelFiles(const std::filesystem::path& path);

  const std::filesystem::path& graphFile() const { return graphFile_; }
  std::filesystem::path folder() const { return graphFile_.parent_path(); }
  /// What the names of the weights' files start with, where the graph is not a SavedModel.
  const std::filesystem::path& checkpoint() const { return checkpoint_; }

  /// The content stays valid as long as this does. Refuses a file that is not the model's own.
  std::string_view read(const std::filesystem::path& file);

private:
  void findIn(const std::filesystem::path& folder);
  /// Empty if the folder has none.
  std::filesystem::path latestCheckpoint(const std::filesystem::path& folder);
  void useCheckpoint(const std::filesystem::path& prefix);
  void refuseOtherFormat(const std::filesystem::path& file, const std::filesystem::path& shown);

  std::filesystem::path graphFile_, checkpoint_;
  std::filesystem::path root_;  ///< No file is read outside it,
  std::filesystem::path blobs_; ///< but for those in this folder of a Hugging Face cache, if it is not empty.
  std::map<std::filesystem::path, std::unique_ptr<llvm::MemoryBuffer>> files_;
};

} // namespace tensorspool
