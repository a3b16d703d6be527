#pragma once

#include <cstdint>
#include <string_view>

namespace tensorspool::runtime {

/// FarmHash's Fingerprint64.
uint64_t fingerprint(std::string_view text);
/// The fingerprint of a sequence, from that of its start and that of one more item.
uint64_t extendFingerprint(uint64_t start, uint64_t next);

} // namespace tensorspool::runtime
