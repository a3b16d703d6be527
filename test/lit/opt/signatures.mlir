// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-prepare
// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-fix-broadcast-gradients
// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-evaluate

func.func @main() -> tensor<i32> {
  // expected-error @+1 {{expects 2 operands, but there are 0}}
  %0 = "tf.Reshape"() : () -> tensor<i32>
  return %0 : tensor<i32>
}

// -----

func.func @main(%x: tensor<i32>) {
  // expected-error @+1 {{expects 1 results, but there are 0}}
  "tf.Shape"(%x) : (tensor<i32>) -> ()
  return
}

// -----

func.func @main() -> tensor<?xi32> {
  // expected-error @+1 {{expects at least 1 operands, but there are 0}}
  %0 = "tf.ConcatV2"() : () -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// -----

func.func @main() -> tensor<4xf64> {
  // expected-error @+1 {{has a value of type 'tensor<4xi8>', but gives 'tensor<4xf64>'}}
  %0 = "tf.Const"() {value = dense<[1, 2, 3, 4]> : tensor<4xi8>} : () -> tensor<4xf64>
  return %0 : tensor<4xf64>
}
