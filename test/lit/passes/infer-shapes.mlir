// RUN: tensorspool-opt %s -split-input-file -spool-infer-shapes -spool-remove-dead-code | FileCheck %s

!list = tensor<!tf_type.variant>

// A read learns its shape from a write that comes after it.
// CHECK-LABEL: func @main
// CHECK: spool.list.get{{.*}} -> tensor<3xf32>
// CHECK: spool.list.stack{{.*}} -> tensor<5x3xf32>
func.func @main(%i: tensor<i32>, %x: tensor<3xf32>, %go: tensor<i1>) -> tensor<*xf32> {
  %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %five = "tf.Const"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
  %empty = spool.list.reserve %any, %five {element_dtype = f32} : (tensor<i32>, tensor<i32>) -> !list
  %full = scf.while (%list = %empty) : (!list) -> !list {
    %0 = spool.truth %go : tensor<i1>
    scf.condition(%0) %list : !list
  } do {
  ^bb0(%list: !list):
    %old = spool.list.get %list, %i, %any : (!list, tensor<i32>, tensor<i32>) -> tensor<*xf32>
    %0 = spool.list.set %list, %i, %x : (!list, tensor<i32>, tensor<3xf32>) -> !list
    "tf.Assert"(%go, %old) {_stateful} : (tensor<i1>, tensor<*xf32>) -> ()
    scf.yield %0 : !list
  }
  %rows = spool.list.stack %full, %any : (!list, tensor<i32>) -> tensor<*xf32>
  return %rows : tensor<*xf32>
}

// -----

// Known dimensions pass through the arithmetic on shapes, and the traced shape is only a hint.
// CHECK-LABEL: func @main
// CHECK: "tf.Reshape"{{.*}} -> tensor<7x?xf32>
func.func @main(%x: tensor<?x7xf32>) -> tensor<7x2xf32> {
  %shape = "tf.Shape"(%x) : (tensor<?x7xf32>) -> tensor<2xi32>
  %dims:2 = "tf.Unpack"(%shape) {axis = 0} : (tensor<2xi32>) -> (tensor<i32>, tensor<i32>)
  %flipped = "tf.Pack"(%dims#1, %dims#0) {axis = 0} : (tensor<i32>, tensor<i32>) -> tensor<2xi32>
  %y = "tf.Reshape"(%x, %flipped) : (tensor<?x7xf32>, tensor<2xi32>) -> tensor<7x2xf32>
  return %y : tensor<7x2xf32>
}

// -----

// Constants fold, except where the op fails.
// CHECK-LABEL: func @main
// CHECK: dense<12>
// CHECK-NOT: "tf.AddV2"
// CHECK: "tf.FloorDiv"
func.func @main() -> tensor<i32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %six = "tf.Const"() {value = dense<6> : tensor<i32>} : () -> tensor<i32>
  %sum = "tf.AddV2"(%six, %six) {T = i32} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %bad = "tf.FloorDiv"(%sum, %zero) {T = i32} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %bad : tensor<i32>
}
