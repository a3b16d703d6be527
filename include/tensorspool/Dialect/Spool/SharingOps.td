// Where a long loop meets other threads. See lib/Transforms/Variables/MeetThreads.cpp.

def Spool_BetweenStepsOp : Spool_KernelOp<"between_steps",
    (ins TensorOf<[Spool_Resource]>:$variable, Variadic<AnyTensor>:$handlesAndValues, BoolAttr:$keeps_turn),
    (outs TensorOf<[I32]>:$steps)> {
  let summary = "How many steps a loop may take before it asks again, or 0 if it has to read its variables anew";
  let description = [{
    `variable` is any of the call's. Each further handle comes with the value that the loop read from it.
    Sends the updates that are due, and unless `keeps_turn`, lets a waiting call make its own. Costs a few
    comparisons, and every few milliseconds a read. Fails if the call is interrupted while it waits.
  }];
}
