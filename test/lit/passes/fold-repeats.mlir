// RUN: tensorspool-opt %s -split-input-file -spool-fold-repeats -spool-remove-dead-code | FileCheck %s

// The gradient of a mean is divided and doubled once, and then repeated.
// CHECK: %[[NUMBER:.*]] = "tf.Reshape"(%arg0, {{.*}} -> tensor<f32>
// CHECK: %[[SHARE:.*]] = "tf.RealDiv"(%[[NUMBER]], %arg1) {{.*}} -> tensor<f32>
// CHECK: %[[TWICE:.*]] = "tf.AddV2"(%[[SHARE]], %[[SHARE]]) {{.*}} -> tensor<f32>
// CHECK: %[[ALL:.*]] = "tf.Fill"(%{{.*}}, %[[TWICE]]) {{.*}} -> tensor<300x200xf32>
// CHECK-NEXT: return %[[ALL]]
!all = tensor<300x200xf32>
func.func @main(%one: tensor<1x1xf32>, %count: tensor<f32>) -> !all {
  %times = "tf.Const"() {value = dense<[300, 200]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.Tile"(%one, %times) {T = f32} : (tensor<1x1xf32>, tensor<2xi32>) -> !all
  %1 = "tf.RealDiv"(%0, %count) {T = f32} : (!all, tensor<f32>) -> !all
  %2 = "tf.AddV2"(%1, %1) {T = f32} : (!all, !all) -> !all
  return %2 : !all
}

// -----

// A row has several numbers.
// CHECK: "tf.Tile"
// CHECK-NEXT: "tf.RealDiv"
!all = tensor<300x200xf32>
func.func @main(%row: tensor<1x200xf32>, %count: tensor<f32>) -> !all {
  %times = "tf.Const"() {value = dense<[300, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.Tile"(%row, %times) {T = f32} : (tensor<1x200xf32>, tensor<2xi32>) -> !all
  %1 = "tf.RealDiv"(%0, %count) {T = f32} : (!all, tensor<f32>) -> !all
  return %1 : !all
}
