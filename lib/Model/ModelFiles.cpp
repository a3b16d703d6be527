#include "tensorspool/Model/ModelFiles.h"

#include "OtherFormats.h"
#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Error.h"

#include <llvm/ADT/StringExtras.h>

namespace tensorspool {

namespace fs = std::filesystem;
using llvm::StringRef;
using runtime::Code;
using runtime::require;

namespace {

bool isThere(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool isFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool liesIn(const fs::path& file, const fs::path& folder) {
  fs::path way = file.lexically_relative(folder);
  return !way.empty() && *way.begin() != "..";
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error)
    fail(Code::NotFound, "Cannot open '", path.string(), "': ", error.message());
  return real;
}

/// In a Hugging Face cache, the files under REPOSITORY/snapshots/REVISION are links into REPOSITORY/blobs.
fs::path blobsFor(fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path())
    if (fs::path snapshots = folder.parent_path(); snapshots.filename() == "snapshots")
      return snapshots.parent_path() / "blobs";
  return {};
}

std::optional<fs::path> savedModelIn(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"})
    if (isThere(folder / name))
      return folder / name;
  return std::nullopt;
}

/// The names in a folder, in order, but for hidden ones.
std::vector<std::string> namesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    if (std::string name = entry->path().filename(); !name.starts_with('.'))
      names.push_back(std::move(name));
  llvm::sort(names, [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
  return names;
}

/// What comes before the suffix, in the names that have it.
std::vector<std::string> prefixesIn(const fs::path& folder, StringRef suffix) {
  std::vector<std::string> prefixes;
  for (StringRef name : namesIn(folder))
    if (name.consume_back(suffix))
      prefixes.push_back(name.str());
  return prefixes;
}

fs::path withSuffix(const fs::path& prefix, const char* suffix) { return prefix.string() + suffix; }

/// A checkpoint in the first format is one file.
bool isCheckpoint(const fs::path& prefix) {
  return isThere(withSuffix(prefix, ".index")) || (isThere(prefix) && !isFolder(prefix));
}

/// "model.ckpt" for "model.ckpt-1000".
StringRef withoutStep(StringRef name) {
  auto [stem, step] = name.rsplit('-');
  return !step.empty() && llvm::all_of(step, llvm::isDigit) ? stem : name;
}

/// The graph does not change in training, so many scripts write it with one checkpoint alone.
fs::path metaFileFor(const fs::path& prefix) {
  fs::path folder = prefix.parent_path();
  std::string name = prefix.filename();
  std::vector<std::string> all = prefixesIn(folder, ".meta");
  if (llvm::is_contained(all, name))
    return withSuffix(prefix, ".meta");
  for (const std::string& other : llvm::reverse(all))
    if (all.size() == 1 || withoutStep(other) == withoutStep(name))
      return folder / (other + ".meta");
  fail(Code::NotFound, "The checkpoint '", prefix.string(),
       "' holds only weights, and no .meta file has its graph. ",
       "Load a SavedModel of it, which `tf.saved_model.save` writes");
}

} // namespace

ModelFiles::ModelFiles(const fs::path& path) {
  // A checkpoint goes by the prefix of its files.
  bool isPrefix = !isThere(path) && (isCheckpoint(path) || isThere(withSuffix(path, ".meta")));
  fs::path real = isPrefix ? fs::path() : resolved(path);
  if (!isFolder(real)) {
    // A blob's name and folder say nothing, so a link in a snapshot stands for its file.
    fs::path parent = resolved(path.has_parent_path() ? path.parent_path() : ".");
    real = isPrefix || !blobsFor(parent).empty() ? parent / path.filename() : real;
  }
  root_ = isFolder(real) ? real : real.parent_path();
  blobs_ = blobsFor(root_);
  if (isPrefix) {
    useCheckpoint(real);
  } else if (real == root_ ||
             (real.filename() == "checkpoint" && read(real).starts_with("model_checkpoint_path"))) {
    findIn(root_);
  } else {
    graphFile_ = real;
    checkpoint_ = real.replace_extension();
    if (graphFile_.extension() == ".meta" && isCheckpoint(checkpoint_))
      useCheckpoint(checkpoint_);
  }
  refuseOtherFormat(graphFile_, path);
}

void ModelFiles::refuseOtherFormat(const fs::path& file, const fs::path& shown) {
  std::string_view advice = adviceOn(file, read(file));
  require(advice.empty(), "'", shown.string(), "' ", advice);
}

void ModelFiles::findIn(const fs::path& folder) {
  if (std::optional<fs::path> file = savedModelIn(folder)) {
    graphFile_ = *file;
    return;
  }
  require(!isThere(folder / "model.weights.h5"), "'", folder.string(), "' ", kKerasAdvice);

  std::map<uint64_t, fs::path> versions;
  std::vector<std::string> others;
  for (const std::string& name : namesIn(folder)) {
    std::string extension = fs::path(name).extension();
    if (uint64_t version = 0; llvm::to_integer(name, version, 10) && isFolder(folder / name))
      versions[version] = folder / name;
    else if (savedModelIn(folder / name) ||
             llvm::is_contained({".pb", ".pbtxt", ".meta", ".tflite", ".onnx", ".keras", ".h5"}, extension))
      others.push_back(name);
  }
  // As TensorFlow Serving does. An older version must not stand in for one that is incomplete.
  if (!versions.empty()) {
    const fs::path& newest = versions.rbegin()->second;
    if (!savedModelIn(newest))
      fail(Code::NotFound, "The highest version, '", newest.string(), "', holds no saved_model.pb");
    return findIn(newest);
  }
  std::vector<std::string> graphs = prefixesIn(folder, ".meta");
  if (!graphs.empty() || others.empty())
    if (fs::path latest = latestCheckpoint(folder); !latest.empty())
      return useCheckpoint(latest);
  if (graphs.size() == 1)
    return useCheckpoint(folder / graphs[0]);
  fail(Code::NotFound, "The folder '", folder.string(), "' holds no saved_model.pb or saved_model.pbtxt",
       others.empty() ? "" : ". Name one of its files: " + llvm::join(others, ", "));
}

fs::path ModelFiles::latestCheckpoint(const fs::path& folder) {
  std::vector<std::string> saved = prefixesIn(folder, ".index");
  fs::path record = folder / "checkpoint";
  if (!isThere(record) || isFolder(record)) {
    if (saved.size() > 1)
      fail(Code::NotFound, "The folder '", folder.string(),
           "' has no file `checkpoint` to say which is the latest. ",
           "Name one of its checkpoints: ", llvm::join(saved, ", "));
    return saved.empty() ? fs::path() : folder / saved[0];
  }
  std::string state;
  try {
    state = proto::fromText("CheckpointState", read(record));
  } catch (runtime::Error& cause) {
    cause.message = "'" + record.string() + "' does not name a checkpoint. " + cause.message;
    throw;
  }
  // The paths are often those of the machine that wrote them.
  auto nameOf = [](StringRef path) { return path.substr(path.find_last_of("/\\") + 1).str(); };
  std::string latest = nameOf(proto::Message(state).bytes(proto::CheckpointState::model_checkpoint_path));
  if (isCheckpoint(folder / latest))
    return folder / latest;
  // Published weights are often renamed. But an earlier checkpoint must not stand in for a lost one.
  if (saved.size() == 1 &&
      (withoutStep(saved[0]) == saved[0] || withoutStep(saved[0]) != withoutStep(latest)) &&
      llvm::none_of(proto::Message(state).strings(proto::CheckpointState::all_model_checkpoint_paths),
                    [&](StringRef earlier) { return nameOf(earlier) == saved[0]; }))
    return folder / saved[0];
  fail(Code::NotFound, "'", record.string(), "' names the checkpoint '", latest,
       "', whose files are not beside it",
       saved.empty() ? "" : ". Name one of the others: " + llvm::join(saved, ", "));
}

void ModelFiles::useCheckpoint(const fs::path& prefix) {
  if (isCheckpoint(prefix) && !isThere(withSuffix(prefix, ".index")))
    refuseOtherFormat(prefix, prefix);
  graphFile_ = metaFileFor(prefix);
  checkpoint_ = prefix;
}

std::string_view ModelFiles::read(const fs::path& file) {
  std::unique_ptr<llvm::MemoryBuffer>& buffer = files_[file];
  if (buffer)
    return buffer->getBuffer();
  require(liesIn(file.lexically_normal(), root_), "'", file.string(), "' lies outside the model's folder");
  std::error_code error;
  fs::path real = fs::canonical(file, error);
  if (error)
    fail(Code::NotFound, "The model needs the file '", file.string(), "': ", error.message());
  require(liesIn(real, root_) || real.parent_path() == blobs_, "'", file.string(),
          "' is a link that leads out of the model's folder. Load a copy made with `cp -rL`");
  require(fs::is_regular_file(real, error), "'", file.string(), "' is not a regular file");
  auto opened =
      llvm::MemoryBuffer::getFile(real.string(), /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!opened)
    fail(Code::FailedPrecondition, "Cannot read '", file.string(), "': ", opened.getError().message());
  if ((*opened)->getBuffer().starts_with("version https://git-lfs"))
    fail(Code::DataLoss, "'", file.string(),
         "' is only a Git LFS pointer. Fetch the model with `git lfs pull`");
  buffer = std::move(*opened);
  return buffer->getBuffer();
}

} // namespace tensorspool
