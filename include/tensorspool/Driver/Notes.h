// Short texts that one process leaves for the next, in the cache of compiled code. Any of them may get lost.
#pragma once

#include <optional>
#include <string>

namespace tensorspool {

/// The subject must say what the text is, and in which version of its format.
std::optional<std::string> findNote(const std::string& subject);
void keepNote(const std::string& subject, const std::string& text);

} // namespace tensorspool
