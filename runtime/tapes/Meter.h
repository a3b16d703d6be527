#pragma once

#include "tensorspool/runtime/List.h"

#include <unordered_set>

namespace tensorspool::runtime {

using ObjectSet = std::unordered_set<const void*>;

/// Adds up the memory that values keep alive. A large one that comes twice counts once.
class Meter {
public:
  /// The objects in `given` are there anyway, and cost nothing.
  explicit Meter(const ObjectSet* given = nullptr) : given_(given) {}

  int64_t weigh(const Tensor& value);
  /// Of the slots from `first` on.
  int64_t weighItems(const List& list, int64_t first);

  /// The bytes behind the tapes that were met, which their own loops account for.
  int64_t inInnerLoops = 0;

private:
  int64_t weighObject(Object* object);
  bool isNew(const void* address) { return seen_.insert(address).second; }

  const ObjectSet* given_;
  ObjectSet seen_;
};

} // namespace tensorspool::runtime
