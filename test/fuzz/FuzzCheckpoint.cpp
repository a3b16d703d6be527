// Reads any bytes as a checkpoint: two bytes for the length of its one shard, the shard, and then its index.
#include "tensorspool/Model/Checkpoint.h"

using namespace tensorspool;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (size < 2)
    return 0;
  std::string_view rest(data + 2, size - 2);
  std::string shard(rest.substr(0, static_cast<uint8_t>(data[0]) | static_cast<uint8_t>(data[1]) << 8));
  try {
    Checkpoint checkpoint(
        [&](const std::string& suffix) { return suffix == ".index" ? rest.substr(shard.size()) : shard; });
    for (const std::string& key : checkpoint.keys())
      checkpoint.read(key, key.starts_with("matrix") ? "4 3 1,2:-" : "");
  } catch (const runtime::Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
