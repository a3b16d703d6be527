// An entry is one file: the format's name and version, a checksum of its key and code, and the code.
#include "CodeCache.h"
#include "tensorspool/Driver/Notes.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Alignment.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/raw_ostream.h>

#include <link.h>
#include <mutex>
#include <unistd.h>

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

StringRef buildIdAmong(StringRef notes, Align alignment) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto* note = reinterpret_cast<const Elf64_Nhdr*>(notes.data());
    size_t start = alignTo(sizeof *note + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID)
      return notes.substr(start, note->n_descsz);
    notes = notes.substr(alignTo(start + note->n_descsz, alignment));
  }
  return "";
}

/// The linker's hash of the binary that holds this compiler and its LLVM. It is read from memory, because an
/// upgrade may have replaced the file.
StringRef buildId() {
  StringRef id;
  auto search = [](dl_phdr_info* binary, size_t, void* result) -> int {
    ArrayRef segments(binary->dlpi_phdr, binary->dlpi_phnum);
    uintptr_t offset = reinterpret_cast<uintptr_t>(&buildId) - binary->dlpi_addr;
    if (none_of(segments,
                [&](const auto& s) { return s.p_type == PT_LOAD && offset - s.p_vaddr < s.p_memsz; }))
      return 0;
    auto& id = *static_cast<StringRef*>(result);
    for (const auto& segment : segments)
      if (segment.p_type == PT_NOTE && id.empty()) {
        const auto* notes = reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr);
        id = buildIdAmong({notes, segment.p_memsz}, MaybeAlign(segment.p_align).valueOrOne());
      }
    return 1;
  };
  dl_iterate_phdr(search, &id);
  return id;
}

std::string cacheFolder() {
  if (std::optional<std::string> chosen = sys::Process::GetEnv("TENSORSPOOL_CACHE_DIR"))
    return *chosen;
  if (std::string base = sys::Process::GetEnv("XDG_CACHE_HOME").value_or(""); sys::path::is_absolute(base))
    return base + "/tensorspool";
  SmallString<128> home;
  return sys::path::home_directory(home) && sys::path::is_absolute(home)
             ? (home + "/.cache/tensorspool").str()
             : "";
}

/// Whoever can write an entry can run code as the user.
bool isPrivate(const sys::fs::file_status& status) {
  return status.getUser() == geteuid() &&
         !(status.permissions() & (sys::fs::group_write | sys::fs::others_write));
}

/// Empty where there is none, or others can write it.
std::string privateFolder() {
  std::string folder = cacheFolder();
  sys::fs::file_status status;
  if (folder.empty() || sys::fs::create_directories(folder, /*IgnoreExisting=*/true, sys::fs::owner_all) ||
      sys::fs::status(folder, status))
    return "";
  if (isPrivate(status))
    return folder;
  static std::once_flag warned;
  std::call_once(warned, [&] {
    errs() << "tensorspool keeps no compiled code in " << folder
           << ", because others can write there. Use a folder of your own, with `chmod go-w`.\n";
  });
  return "";
}

} // namespace

CodeCache::CodeCache(StringRef identity) {
  static const StringRef build = buildId();
  folder_ = build.empty() ? "" : privateFolder();
  key_ = digest({kFormat, build, identity});
}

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
  int descriptor = -1;
  if (folder_.empty() || sys::fs::openFileForRead(folder_ + kPrefix + key_, descriptor))
    return std::nullopt;
  scope_exit closing([&] { close(descriptor); });
  // The file that was opened counts, since the folder could have been swapped for another.
  if (sys::fs::file_status status; sys::fs::status(descriptor, status) || !isPrivate(status))
    return std::nullopt;
  auto file = MemoryBuffer::getOpenFile(descriptor, key_, -1, /*RequiresNullTerminator=*/false,
                                        /*IsVolatile=*/true);
  return std::optional<std::string>(objectIn(file ? (*file)->getBuffer() : ""));
}

void CodeCache::keep(StringRef object) const {
  if (folder_.empty())
    return;
  int descriptor = -1;
  SmallString<128> draft;
  if (sys::fs::createUniqueFile(folder_ + kPrefix + "%%%%%%%%%%%%.draft", descriptor, draft, sys::fs::OF_None,
                                sys::fs::owner_read | sys::fs::owner_write))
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

std::optional<std::string> findNote(const std::string& subject) {
  return CodeCache("note " + subject).find();
}

void keepNote(const std::string& subject, const std::string& text) {
  CodeCache("note " + subject).keep(text);
}

} // namespace tensorspool
