// What a step takes from the world, so that it can run again without the world: where its random generators
// stood, and the results of its other stateful ops. Only changes are written down, so a generator that nobody
// else draws from, or a variable that keeps its value, costs nothing per step.
#pragma once

#include "random/Philox.h"
#include "tensorspool/runtime/List.h"

#include <map>

namespace tensorspool::runtime {

class Journal {
public:
  /// How far one op has got.
  struct Mark {
    int64_t uses = 0;
    Philox next;
  };
  /// By the op's key.
  using Place = std::map<int64_t, Mark>;

  /// These return the bytes that they add.
  int64_t noteValue(Place& place, int64_t key, const Tensor& value);
  int64_t noteDraw(Place& place, int64_t key, Philox generator, uint64_t blocks);

  Tensor recallValue(Place& place, int64_t key) const;
  Philox recallDraw(Place& place, int64_t key, uint64_t blocks) const;

private:
  /// Each change, and the use of the op at which it came.
  struct Changes {
    /// The position of the last change up to that use.
    int64_t upTo(int64_t use) const;

    std::vector<int64_t> uses;
    Ref<List> values;
    std::vector<Philox> generators;
  };
  const Changes& changesOf(int64_t key) const;

  std::map<int64_t, Changes> changes_;
};

} // namespace tensorspool::runtime
