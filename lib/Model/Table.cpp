// A table is blocks of entries, a block that locates them, and a footer that locates that one.
#include "Table.h"

#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Error.h"

#include <isa-l/crc.h>
#include <llvm/Support/Endian.h>

#include <bit>

namespace tensorspool {

using llvm::support::endian::read32le;
using llvm::support::endian::read64le;

namespace {

constexpr size_t kFooterBytes = 48;
constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr size_t kTrailerBytes = 5; ///< The kind of compression, and a checksum.
constexpr size_t kMaxKeyBytes = 1 << 12;
constexpr size_t kMostSummed = 1 << 30; ///< The library takes a length as an int.

void check(bool condition, std::string_view fault) {
  if (!condition)
    runtime::fail(runtime::Code::DataLoss, "The checkpoint's index ", fault);
}

std::string_view take(std::string_view& bytes, uint64_t count) {
  check(count <= bytes.size(), "is cut short or corrupt");
  std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t takeNumber(std::string_view& bytes) {
  std::optional<uint64_t> number = proto::takeVarint(bytes);
  check(number.has_value(), "is cut short or corrupt");
  return *number;
}

/// `handle` holds the block's offset and size. Returns where the block ends.
size_t readBlock(std::string_view file, std::string_view handle, size_t earliest,
                 std::map<std::string, std::string_view>& entries) {
  std::string_view rest = file;
  check(take(rest, takeNumber(handle)).size() >= earliest, "has blocks that overlap");
  std::string_view block = take(rest, takeNumber(handle)), trailer = take(rest, kTrailerBytes);
  check(hasChecksum({block.data(), block.size() + 1}, read32le(&trailer[1])), "fails its checksum");
  check(trailer[0] == 0, "is compressed, which is not supported");

  // The block ends in a list of offsets for searching, and their count.
  check(block.size() >= 4, "is cut short or corrupt");
  uint64_t listBytes = 4 * (uint64_t{read32le(&block[block.size() - 4])} + 1);
  block = take(block, block.size() - listBytes);
  for (std::string key; !block.empty();) {
    uint64_t shared = takeNumber(block), added = takeNumber(block), valueBytes = takeNumber(block);
    check(shared <= std::min(key.size(), kMaxKeyBytes), "is cut short or corrupt");
    key.resize(shared);
    key += take(block, added);
    entries[key] = take(block, valueBytes);
  }
  return file.size() - rest.size();
}

} // namespace

bool hasChecksum(std::string_view bytes, uint32_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#endif
  uint32_t crc = ~0u;
  for (size_t start = 0; start < bytes.size(); start += kMostSummed) {
    std::string_view part = bytes.substr(start, kMostSummed);
    crc = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(part.data())),
                      static_cast<int>(part.size()), crc);
  }
  return std::rotr(~crc, 15) + 0xa282ead8 == stored;
}

bool isTable(std::string_view file) {
  return file.size() >= kFooterBytes && read64le(&file[file.size() - 8]) == kMagic;
}

std::map<std::string, std::string_view> readTable(std::string_view file) {
  check(isTable(file), "is cut short, or is not an index");
  std::string_view footer = file.substr(file.size() - kFooterBytes);
  takeNumber(footer); // The offset and size of a block of filters.
  takeNumber(footer);
  std::map<std::string, std::string_view> blocks, entries;
  readBlock(file, footer, 0, blocks);
  size_t end = 0;
  for (const auto& [lastKey, handle] : blocks)
    end = readBlock(file, handle, end, entries);
  return entries;
}

} // namespace tensorspool
