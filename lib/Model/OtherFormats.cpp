// Files that people take for a model.
#include "OtherFormats.h"

#include "Table.h"
#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Error.h"

#include <llvm/ADT/STLExtras.h>

namespace tensorspool {

using llvm::StringRef;

namespace {

/// An ONNX model starts with a number, as a SavedModel does, and has its graph, a message, in a field that
/// the other lacks.
bool isOnnx(StringRef content) {
  constexpr uint32_t kGraph = 7;
  try {
    proto::Message model(content);
    if (!content.starts_with('\x08') || !model.has(kGraph))
      return false;
    model.message(kGraph).lastField();
    return true;
  } catch (const runtime::Error&) {
    return false;
  }
}

std::string_view adviceByName(const std::filesystem::path& file) {
  std::string name = file.filename(), extension = file.extension();
  if (name == "fingerprint.pb" || name == "keras_metadata.pb" || name == "tfhub_module.pb")
    return "only describes a model. Load the folder that holds the SavedModel's saved_model.pb";
  if (extension == ".index" || extension.starts_with(".data-"))
    return "holds only a checkpoint's weights. Load the .meta file or the SavedModel that goes with it";
  if (name.starts_with("events.out.tfevents"))
    return "is a log for TensorBoard. Load the folder of the checkpoint that was saved with it";
  return "";
}

} // namespace

std::string_view adviceOn(const std::filesystem::path& file, StringRef content) {
  auto startsWithAny = [&](std::initializer_list<StringRef> starts) {
    return llvm::any_of(starts, [&](StringRef start) { return content.starts_with(start); });
  };
  if (std::string_view advice = adviceByName(file); !advice.empty())
    return advice;
  if (content.starts_with("\x89HDF") || (content.starts_with("PK") && content.contains("model.weights.h5")))
    return kKerasAdvice;
  if (content.substr(4).starts_with("TFL3"))
    return "is a TensorFlow Lite model. Load the SavedModel that it was converted from, or run it with "
           "LiteRT";
  if (isOnnx(content))
    return "is an ONNX model. Load the SavedModel that it was converted from, or run it with ONNX Runtime";
  if (isTable(content))
    return "is a checkpoint in TensorFlow's first format, V1. Restore it and save it again with "
           "tf.compat.v1.train.Saver(), which writes V2";
  if (startsWithAny({"\xff\xfe", "\xfe\xff"}))
    return "is text in UTF-16. Save it as UTF-8";
  if (startsWithAny({"\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!\x1a"}))
    return "is an archive of zstd, 7-Zip or RAR. Unpack it and load the folder";
  if (startsWithAny({"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05", "\x93NUMPY", "GGUF"}) ||
      file.extension() == ".safetensors")
    return "is a pickle, or weights for another framework, and holds no graph of TensorFlow's";
  // A binary graph starts with a line feed and a length, which can be any character.
  if (content.take_front(256).ltrim().starts_with_insensitive("<!doctype") || content.starts_with("<"))
    return "is a web page or XML, as a failed download leaves. Download the model itself";
  if (content.starts_with("{"))
    return "is JSON, such as a model of TensorFlow.js or a configuration. Load a SavedModel";
  return "";
}

} // namespace tensorspool
