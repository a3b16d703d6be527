#include "tensorspool/Model/ModelFiles.h"

#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Error.h"

#include <llvm/ADT/StringExtras.h>

namespace tensorspool {

namespace fs = std::filesystem;
using llvm::StringRef;
using runtime::Code;
using runtime::require;

namespace {

constexpr std::string_view kKerasAdvice =
    "is in Keras's own format, which holds no graph. Export it as a SavedModel first: "
    "keras.models.load_model(path).export(\"saved_model\")";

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

fs::path graphFileIn(const fs::path& folder) {
  if (std::optional<fs::path> file = savedModelIn(folder))
    return *file;
  require(!isThere(folder / "model.weights.h5"), "'", folder.string(), "' ", kKerasAdvice);

  std::map<uint64_t, fs::path> versions;
  std::vector<std::string> checkpoints, others;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::string name = entry->path().filename(), extension = entry->path().extension();
    if (uint64_t version = 0; llvm::to_integer(name, version, 10) && isFolder(*entry))
      versions[version] = *entry;
    else if (extension == ".meta" && !name.starts_with('.'))
      checkpoints.push_back(name);
    else if (savedModelIn(*entry) ||
             llvm::is_contained({".pb", ".pbtxt", ".tflite", ".onnx", ".keras", ".h5"}, extension))
      others.push_back(name);
  }
  // As TensorFlow Serving does. An older version must not stand in for one that is incomplete.
  if (!versions.empty()) {
    const fs::path& newest = versions.rbegin()->second;
    if (std::optional<fs::path> file = savedModelIn(newest))
      return *file;
    fail(Code::NotFound, "The highest version, '", newest.string(), "', holds no saved_model.pb");
  }
  if (checkpoints.size() == 1)
    return folder / checkpoints[0];
  llvm::append_range(others, checkpoints);
  llvm::sort(others);
  fail(Code::NotFound, "The folder '", folder.string(), "' holds no saved_model.pb or saved_model.pbtxt",
       others.empty() ? "" : ". Name one of its files: " + llvm::join(others, ", "));
}

/// An ONNX model starts with a number, as a SavedModel does, and has its graph in a field that the other
/// lacks.
bool isOnnx(StringRef content) {
  constexpr uint32_t kGraph = 7;
  try {
    return content.starts_with('\x08') && proto::Message(content).has(kGraph);
  } catch (const runtime::Error&) {
    return false;
  }
}

/// What to say of a file that is known to be no graph of TensorFlow's; otherwise empty.
std::string_view adviceOn(const fs::path& file, StringRef content) {
  if (content.starts_with("\x89HDF") || (content.starts_with("PK") && content.contains("model.weights.h5")))
    return kKerasAdvice;
  if (content.substr(4).starts_with("TFL3"))
    return "is a TensorFlow Lite model. Load the SavedModel that it was converted from, or run it with "
           "LiteRT";
  if (isOnnx(content))
    return "is an ONNX model. Load the SavedModel that it was converted from, or run it with ONNX Runtime";
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff"))
    return "is text in UTF-16. Save it as UTF-8";
  if (file.extension() == ".index" || StringRef(file.extension().string()).starts_with(".data-"))
    return "holds only a checkpoint's weights. Load the .meta file or the SavedModel that goes with it";
  return "";
}

} // namespace

ModelFiles::ModelFiles(const fs::path& path) {
  // A checkpoint goes by the prefix of its files.
  fs::path meta = path.string() + ".meta", given = !isThere(path) && isThere(meta) ? meta : path;
  if (fs::path real = resolved(given); isFolder(real)) {
    root_ = real;
    graphFile_ = graphFileIn(real);
  } else {
    // A blob's name and folder say nothing, so a link in a snapshot stands for its file.
    fs::path parent = resolved(given.has_parent_path() ? given.parent_path() : ".");
    graphFile_ = blobsFor(parent).empty() ? real : parent / given.filename();
    root_ = folder();
  }
  blobs_ = blobsFor(root_);
  std::string_view advice = adviceOn(graphFile_, read(graphFile_));
  require(advice.empty(), "'", path.string(), "' ", advice);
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
