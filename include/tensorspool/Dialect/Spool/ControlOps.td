// The ops that join tensors to structured control flow.
include "SpoolDialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Spool_ControlOp<string mnemonic> : Op<Spool_Dialect, mnemonic, [NoMemoryEffect]>;

def Spool_CastOp : Spool_ControlOp<"cast"> {
  let summary = "The same value under another static shape";
  let description = [{
    Costs nothing. Fails if the value does not have the shape of the result.
  }];
  let arguments = (ins AnyTensor:$input);
  let results = (outs AnyTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Spool_TruthOp : Spool_ControlOp<"truth"> {
  let summary = "Whether TensorFlow takes a condition as true";
  let description = [{
    A scalar is true unless it is zero or the empty string. Any other tensor is true unless it is empty.
  }];
  let arguments = (ins AnyTensor:$input);
  let results = (outs I1:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Spool_BranchOp : Spool_ControlOp<"branch"> {
  let summary = "The branch that a `Case` is asked for";
  let description = [{
    Fails unless the input is a scalar.
  }];
  let arguments = (ins AnyTensor:$input);
  let results = (outs Index:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
