// The places where the rewrite for XLA must act, but the program has no op. None is left in what it gives. The
// state, which holds the status, variables and arrays, is one more loop variable and branch result.

def Spool_XlaEnterOp : Spool_KernelOp<"xla.enter", (ins), (outs Variadic<AnyTensor>:$values)> {
  let summary = "The function's arguments";
}

def Spool_XlaExitOp : Spool_KernelOp<"xla.exit", (ins Variadic<AnyTensor>:$values), (outs)> {
  let summary = "The function's results";
}

def Spool_XlaSaveOp : Spool_KernelOp<"xla.save", (ins), (outs AnyTensor:$state)> {
  let summary = "The state, as each branch starts from it";
}

def Spool_XlaResumeOp : Spool_KernelOp<"xla.resume", (ins AnyTensor:$state), (outs)> {
  let summary = "Goes on from this state";
}

def Spool_XlaJoinOp : Spool_VerifiedOp<"xla.join",
    (ins Variadic<AnyTensor>:$values, I64Attr:$place, BoolAttr:$back), (outs Variadic<AnyTensor>:$valuesAndState)> {
  let summary = "Gives values the layout of their place, before they cross into a loop or out of a region";
  let description = [{ `back` says that they go from one step to the next. }];
}

def Spool_XlaTripsOp : Spool_VerifiedOp<"xla.trips",
    (ins Variadic<Spool_Integers>:$startsAndLimits, I64ArrayAttr:$strides), (outs)> {
  let summary = "The counters that alone end the next loop";
}

def Spool_XlaAssumeOp : Spool_VerifiedOp<"xla.assume",
    (ins Spool_Integers:$counter, Spool_Integers:$limit, BoolAttr:$upper), (outs Spool_Integers:$bounded)> {
  let summary = "What the condition of a loop says of its counter";
}

def Spool_XlaContinueOp : Spool_KernelOp<"xla.continue", (ins AnyTensor:$verdict), (outs AnyTensor:$goesOn)> {
  let summary = "Stops a loop once the run has failed";
}

def Spool_XlaWaitsOp : Spool_KernelOp<"xla.waits", (ins OptionalAttr<BoolAttr>:$starts), (outs)> {
  let summary = "Stands before and in a loop that only another thread could end";
}

def Spool_XlaSumToShapeOp : Spool_VerifiedOp<"xla.sum_to_shape",
    (ins AnyTensor:$gradient, Spool_Integers:$shape), (outs AnyTensor:$sum)> {
  let summary = "The gradient of a broadcast from that shape, whose axes depend on sizes";
}
