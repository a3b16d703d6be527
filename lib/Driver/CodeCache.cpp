// An entry is one file: the format's name and version, a checksum of its key and code, and the code.
#include "CodeCache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/raw_ostream.h>

namespace tensorspool {

using namespace llvm;

namespace {

constexpr StringLiteral kFormat = "tensorspool code 1\n";
constexpr uint64_t kMostBytes = 256 << 20;
/// LLVM prunes only files with this prefix.
constexpr StringLiteral kPrefix = "/llvmcache-";

std::string digest(ArrayRef<StringRef> parts) {
  BLAKE3 hash;
  for (StringRef part : parts)
    hash.update(part);
  return toHex(hash.final(), /*LowerCase=*/true);
}

std::string cacheFolder() {
  if (std::optional<std::string> chosen = sys::Process::GetEnv("TENSORSPOOL_CACHE_DIR"))
    return *chosen;
  SmallString<128> folder;
  return sys::path::cache_directory(folder) ? (folder + "/tensorspool").str() : "";
}

} // namespace

CodeCache::CodeCache(StringRef identity) : folder_(cacheFolder()), key_(digest({kFormat, identity})) {}

std::string CodeCache::entryFor(StringRef object) const {
  return (kFormat + digest({key_, object}) + "\n" + object).str();
}

std::optional<StringRef> CodeCache::objectIn(StringRef entry) const {
  if (!entry.consume_front(kFormat))
    return std::nullopt;
  auto [checksum, object] = entry.split('\n');
  return !object.empty() && checksum == digest({key_, object}) ? std::optional(object) : std::nullopt;
}

std::optional<std::string> CodeCache::find() const {
  if (folder_.empty())
    return std::nullopt;
  auto file =
      MemoryBuffer::getFile(folder_ + kPrefix + key_, /*IsText=*/false, /*RequiresNullTerminator=*/false,
                            /*IsVolatile=*/true);
  return std::optional<std::string>(objectIn(file ? (*file)->getBuffer() : ""));
}

void CodeCache::keep(StringRef object) const {
  if (folder_.empty() || sys::fs::create_directories(folder_, /*IgnoreExisting=*/true, sys::fs::owner_all))
    return;
  int descriptor = -1;
  SmallString<128> draft;
  if (sys::fs::createUniqueFile(folder_ + kPrefix + "%%%%%%%%%%%%.draft", descriptor, draft))
    return;
  raw_fd_ostream out(descriptor, /*shouldClose=*/true);
  out << entryFor(object);
  out.close();
  if (out.has_error() || sys::fs::rename(draft, folder_ + kPrefix + key_))
    std::ignore = sys::fs::remove(draft);
  out.clear_error();
  pruneCache(folder_, {.Interval = std::chrono::minutes(1),
                       .Expiration = std::chrono::days(90),
                       .MaxSizePercentageOfAvailableSpace = 0,
                       .MaxSizeBytes = kMostBytes});
}

} // namespace tensorspool
