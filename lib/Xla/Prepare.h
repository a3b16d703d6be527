// Marks the places where the rewrite must act but the program has no op. The markers are ops of their own:
//
//   _Enter() -> arguments            _Exit(results)
//   _Save() -> state                 _Resume(state)
//   _Join(values) -> values, state   before values cross into a loop or out of a region
//   _Trips(start, limit, ...)        before a loop that counts
//   _Assume(i, limit) -> i           what the condition of a loop says of its counter
//   _Continue(verdict) -> verdict    stops a loop once the run has failed
//   _Waits()                         before and in a loop that only another thread could end
//
// The state is thus one more loop variable and branch result. Every op gets a number as its `_site`.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::xla {

/// Turns the gradient of a broadcast, whose axes depend on sizes, into `_SumToShape(gradient, shape)`.
void joinBroadcastGradients(mlir::func::FuncOp function);

/// Gives each op that has a seed of its own a number as its `_stream`, and returns a name for each.
std::vector<std::string> numberStreams(mlir::func::FuncOp function);

/// Takes a lifted function.
void addMarkers(mlir::func::FuncOp function);

} // namespace tensorspool::xla
