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

  /// The content stays valid as long as this does. Refuses a file that is not the model's own.
  std::string_view read(const std::filesystem::path& file);

private:
  std::filesystem::path graphFile_;
  std::filesystem::path root_;  ///< No file is read outside it,
  std::filesystem::path blobs_; ///< but for those in this folder of a Hugging Face cache, if it is not empty.
  std::map<std::filesystem::path, std::unique_ptr<llvm::MemoryBuffer>> files_;
};

} // namespace tensorspool
