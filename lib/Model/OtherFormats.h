#pragma once

#include <filesystem>
#include <llvm/ADT/StringRef.h>

namespace tensorspool {

inline constexpr std::string_view kKerasAdvice =
    "is in Keras's own format, which holds no graph. Export it as a SavedModel first: "
    "keras.models.load_model(path).export(\"saved_model\")";

/// What to say of a file that is known to be no graph of TensorFlow's; otherwise empty.
std::string_view adviceOn(const std::filesystem::path& file, llvm::StringRef content);

} // namespace tensorspool
