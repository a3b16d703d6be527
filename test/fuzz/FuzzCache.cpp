// Reads any bytes as a cache entry, and then as code whose entry is damaged in the way that they say.
#include "../../lib/Driver/CodeCache.h"

#include <cstdlib>

using namespace tensorspool;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const CodeCache cache("one program"), other("another");
  auto expect = [](bool holds) {
    if (!holds)
      std::abort();
  };
  llvm::StringRef bytes(data, size);
  if (std::optional<llvm::StringRef> object = cache.objectIn(bytes))
    expect(cache.entryFor(*object) == bytes);
  if (size < 2)
    return 0;

  std::string entry = cache.entryFor(bytes);
  expect(cache.objectIn(entry) == bytes && !other.objectIn(entry));
  size_t place = static_cast<uint8_t>(data[0]) % entry.size();
  expect(!cache.objectIn(entry.substr(0, place)) && !cache.objectIn(entry + data[1]));
  entry[place] ^= data[1];
  expect(cache.objectIn(entry).has_value() == (data[1] == 0));
  return 0;
}
