// Loads any bytes as the graph file of the model in the folder $FUZZ_MODEL, which has a checkpoint and
// assets.
#include "tensorspool/Model/Model.h"

#include <fstream>

using namespace tensorspool;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const char* folder = std::getenv("FUZZ_MODEL");
  if (!folder)
    llvm::reportFatalUsageError("Set FUZZ_MODEL to the folder `saved` that make_seeds.py writes");
  std::filesystem::path file = std::filesystem::path(folder) / "saved_model.pb";
  std::ofstream(file).write(data, static_cast<std::streamsize>(size));
  try {
    SavedGraph saved(file, {"serve"});
    Model(saved, chooseInterface(saved, {})).loops();
  } catch (const runtime::Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
