#pragma once

#include "tensorspool/TensorFlow/Eager.h"

namespace tensorspool::interop {

/// A call's sole right to the next numbers of a tf.random.Generator, however many it turns out to need.
///
/// The state is a counter of two words, and a key. While the lease lasts, a random offset is added to the
/// counter's high word. Whoever else draws meanwhile waits for nothing, and gets numbers from that far away.
/// The call adds what it has drawn before the lease ends, so the counter ends where TensorFlow's would.
class GeneratorLease {
public:
  GeneratorLease(Handle variable, int64_t words);
  GeneratorLease(const GeneratorLease&) = delete;
  ~GeneratorLease();

  /// What the call draws from.
  const Handle& state() const { return state_; }

private:
  Handle variable_, offset_, state_;
};

} // namespace tensorspool::interop
