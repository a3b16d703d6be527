// Loops whose steps the runtime can repeat. See lib/Transforms/Gradients/CheckpointLoops.cpp.

def Spool_CheckpointedLoopOp : Spool_VerifiedOp<"checkpointed_loop",
    (ins Variadic<AnyTensor>:$variablesAndCaptures, FlatSymbolRefAttr:$steps, I64Attr:$limit, I64ArrayAttr:$roles,
         I64Attr:$fixed_bytes), (outs Variadic<AnyTensor>:$variables)> {
  let summary = "Runs a loop by calls of `steps`, and keeps at most `limit` bytes of its tapes";
  let description = [{
    `roles` says what each variable is, as `runtime::Loop` numbers it. A step adds `fixed_bytes` to the tapes
    whose items have a fixed size. Fails where a step does.
  }];
}

def Spool_TapesFitOp : Spool_VerifiedOp<"tapes_fit", (ins Variadic<Spool_List>:$tapes), (outs TensorOf<[I1]>:$fit)> {
  let summary = "Whether the uneven tapes and the journal have room for another step";
}

def Spool_NoteOp : Spool_KernelOp<"note", (ins AnyTensor:$value, I64Attr:$key), (outs)> {
  let summary = "Writes the result of an op with an effect in the journal";
}

def Spool_RecallOp : Spool_KernelOp<"recall", (ins I64Attr:$key), (outs AnyTensor:$value)> {
  let summary = "What was noted under the key when this step first ran";
}
