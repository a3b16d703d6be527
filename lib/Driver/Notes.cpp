#include "tensorspool/Driver/Notes.h"

#include "CodeCache.h"

namespace tensorspool {

std::optional<std::string> findNote(const std::string& subject) {
  return CodeCache("note " + subject).find();
}

void keepNote(const std::string& subject, const std::string& text) {
  CodeCache("note " + subject).keep(text);
}

} // namespace tensorspool
