// Cuts a graph into parts that can each run as one op.
//
// A part lies in one *scope*: the graph itself, a loop's body, or a side of a branch. Outer scopes come
// first, so a loop is looked into only if it could not be taken whole. Within a scope:
//
// 1. Nodes that cannot be parted are tied into a *group*: a loop, a branch, the users of one list or array,
// and
//    whatever lies between tied nodes.
// 2. A group's *stage* is the number of times that a path to it leaves compiled code. Groups of one stage can
// run
//    as one op without making a cycle.
// 3. Groups are joined only if they follow the same ops that may wait, or a lock or a queue could come to
// wait
//    for itself.
#pragma once

#include "Costs.h"
#include "Obstacles.h"

namespace tensorspool::optimizer {

/// The parts that gain, or that the policy forces.
std::vector<Part> partition(const Job& job, const Obstacles& obstacles, const Costs& costs);

} // namespace tensorspool::optimizer
