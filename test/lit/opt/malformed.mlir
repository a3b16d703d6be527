// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -tf-stack-ops-decomposition

func.func @main(%x: tensor<i32>) {
  // expected-error @+1 {{expects 3 operands, but there are 1}}
  %0 = "tf.TensorListGetItem"(%x) : (tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @main(%x: i32) {
  // expected-error @+1 {{takes and gives only tensors}}
  %0 = "tf.StackV2"(%x) : (i32) -> i32
  return
}

// -----

func.func @main(%x: tensor<i32>) {
  // expected-error @+1 {{needs a function in each of: cond, body}}
  %0 = "tf.While"(%x) {body = 3} : (tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{refers to an undefined function: @missing}}
  "tf.PartitionedCall"() {f = @missing} : () -> ()
  return
}

// -----

func.func @main(%x: tensor<i32>) {
  // expected-error @+1 {{expects 0 arguments of @main, but there are 1}}
  "tf.PartitionedCall"() {f = @main} : () -> ()
  return
}

// -----

func.func @main(%x: tensor<i1>) {
  // expected-error @+1 {{expects 2 regions, but there are 0}}
  "tf.IfRegion"(%x) : (tensor<i1>) -> ()
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs a tensor as its 'value'}}
  %0 = "tf.Const"() : () -> tensor<i32>
  return
}

// -----

func.func @main() {
  "tf.Cluster"() ({
  // expected-error @+1 {{uses operand #0 before its definition}}
    %0 = "tf.Identity"(%0) : (tensor<i32>) -> tensor<i32>
    "tf.Yield"() : () -> ()
  }) : () -> ()
  return
}
