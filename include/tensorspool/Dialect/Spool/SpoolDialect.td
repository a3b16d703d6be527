include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Spool_Dialect : Dialect {
  let name = "spool";
  let cppNamespace = "::tensorspool::spool";
  let summary = "What joins TensorFlow's ops to structured control flow";
  let description = [{
    After lifting, a program is one function of `tf` ops inside `scf.while`, `scf.if` and `scf.index_switch`.
    An `scf.while` always forwards its arguments unchanged from the condition to the body, so a loop variable
    has one position and one type throughout.

    A list is a scalar variant tensor. Its subtype, as in `tensor<!tf_type.variant<tensor<?x3xf32>>>`, is what
    every element that was ever set is proven to be. It says nothing of how the list is stored.
  }];
}

class Spool_Op<string mnemonic> : Op<Spool_Dialect, mnemonic, [NoMemoryEffect]>;

def Spool_CastOp : Spool_Op<"cast"> {
  let summary = "The same value under another static shape";
  let description = [{
    Costs nothing. Fails if the value does not have the shape of the result.
  }];
  let arguments = (ins AnyTensor:$input);
  let results = (outs AnyTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Spool_TruthOp : Spool_Op<"truth"> {
  let summary = "Whether TensorFlow takes a condition as true";
  let description = [{
    A scalar is true unless it is zero or the empty string. Any other tensor is true unless it is empty.
  }];
  let arguments = (ins AnyTensor:$input);
  let results = (outs I1:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Spool_BranchOp : Spool_Op<"branch"> {
  let summary = "The branch that a `Case` is asked for";
  let description = [{
    Fails unless the input is a scalar.
  }];
  let arguments = (ins AnyTensor:$input);
  let results = (outs Index:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
