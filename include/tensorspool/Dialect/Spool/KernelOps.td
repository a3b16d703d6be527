// The ops that a kernel runs, or a rule of the XLA back end. Each has a row in lib/Dialect/TF/Ops.def, which
// gives its traits, and passes know it by that row's `Op`.
include "SpoolDialect.td"

class Spool_KernelOp<string mnemonic, dag inputs, dag outputs, list<Trait> traits = []>
    : Op<Spool_Dialect, mnemonic, traits> {
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins), [{}]>];
}

// One whose operands and results must agree in ways that lib/Dialect/Spool/Verifiers.cpp checks.
class Spool_VerifiedOp<string mnemonic, dag inputs, dag outputs> : Spool_KernelOp<mnemonic, inputs, outputs> {
  let hasVerifier = 1;
}

def Spool_Variant : Type<CPred<"::llvm::isa<::tensorspool::tf::VariantType>($_self)">, "variant">;
def Spool_Resource : Type<CPred<"::llvm::isa<::tensorspool::tf::ResourceType>($_self)">, "resource">;
def Spool_String : Type<CPred<"::llvm::isa<::tensorspool::tf::StringType>($_self)">, "string">;
def Spool_List : TensorOf<[Spool_ListType, Spool_Variant]>;
def Spool_Table : TensorOf<[Spool_Resource]>;
def Spool_Text : TensorOf<[Spool_String]>;
def Spool_Integers : TensorOf<[AnyInteger]>;

include "ListOps.td"
include "FusedOps.td"
include "CheckpointOps.td"
include "SharingOps.td"
include "TableOps.td"
include "XlaMarkers.td"
