include "mlir/IR/OpBase.td"

def Cuda_Dialect : Dialect {
  let name = "cuda";
  let cppNamespace = "::tensorspool::cuda";
  let summary = "What the CPU's code does to have a GPU work for it";
  let description = [{
    A tensor that may lie on the GPU has an unknown rank in its type. The CPU's code never looks into such a
    tensor, and only hands it on to the runtime.
  }];
  let usePropertiesForAttributes = 0;
}

class Cuda_Op<string mnemonic, dag inputs, dag outputs> : Op<Cuda_Dialect, mnemonic> {
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Cuda_LaunchOp : Cuda_Op<"launch", (ins 0DTensorOf<[I32, I64]>:$tiles, Variadic<AnyTensor>:$inputsAndSizes, I64Attr:$kernel),
                            (outs 0DTensorOf<[I1]>:$succeeded, Variadic<AnyTensor>:$filled)> {
  let summary = "Runs the kernel that a `spool.parallel` has become, and waits for it";
  let description = [{
    The operands are the values that the region read, and then the unknown sizes of its outputs. Those are made
    on the GPU, and stay there. Fails if the GPU has no room for them.
  }];
}

def Cuda_FellShortOp : Cuda_Op<"fell_short", (ins 0DTensorOf<[I32, I64]>:$tiles), (outs)> {
  let summary = "Notes that a kernel with that many tiles has given up, though the CPU then found no error";
}

def Cuda_ToDeviceOp : Cuda_Op<"to_device", (ins AnyTensor:$tensor), (outs UnrankedTensorOf<[AnyType]>:$moved)> {
  let summary = "The tensor on the GPU. Costs nothing if it is there already";
}

def Cuda_FirstRowsOp : Cuda_Op<"first_rows", (ins UnrankedTensorOf<[AnyType]>:$tensor, 0DTensorOf<[I64]>:$count),
                               (outs AnyTensor:$rows)> {
  let summary = "A view of the rows of an output that a kernel has filled";
}

def Cuda_ToHostOp : Cuda_Op<"to_host", (ins UnrankedTensorOf<[AnyType]>:$tensor), (outs AnyTensor:$moved)> {
  let summary = "The tensor in the host's memory. Costs nothing if it is there already";
}
