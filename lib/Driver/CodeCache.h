#pragma once

#include <llvm/ADT/StringRef.h>

#include <optional>
#include <string>

namespace tensorspool {

/// Machine code on disk, shared by processes. Any trouble with the disk is just a miss.
class CodeCache {
public:
  /// `identity` is everything that the code depends on.
  explicit CodeCache(llvm::StringRef identity);

  std::optional<std::string> find() const;
  void keep(llvm::StringRef object) const;

  /// The contents of the file that keeps this code, and back. A damaged entry, or another key's, has no code.
  std::string entryFor(llvm::StringRef object) const;
  std::optional<llvm::StringRef> objectIn(llvm::StringRef entry) const;

private:
  std::string folder_, key_;
};

} // namespace tensorspool
