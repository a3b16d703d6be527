// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics

func.func @main(%n: tensor<i64>) {
  // expected-error @+1 {{needs 2 sizes for 'tensor<?x?xf32>'}}
  %0 = spool.buffer %n : (tensor<i64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @main(%buffer: tensor<9x3xf32>, %item: tensor<4xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{cannot find an item of 'tensor<4xf32>' in 'tensor<9x3xf32>'}}
  spool.store %buffer, %item, %i : (tensor<9x3xf32>, tensor<4xf32>, tensor<i32>) -> ()
  return
}

// -----

func.func @main(%buffer: tensor<9x3xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{cannot find an item of 'tensor<3xi32>' in 'tensor<9x3xf32>'}}
  %0 = spool.load %buffer, %i : (tensor<9x3xf32>, tensor<i32>) -> tensor<3xi32>
  return
}

// -----

func.func @main(%whole: tensor<9x3xf32>, %i: tensor<i64>) {
  // expected-error @+1 {{out of axis 2}}
  %0 = spool.cut %whole, %i, %i {axis = 2} : (tensor<9x3xf32>, tensor<i64>, tensor<i64>) -> tensor<1x3xf32>
  return
}

// -----

func.func @main(%n: tensor<i64>, %old: tensor<9xf32>) {
  // expected-error @+1 {{needs new buffers as outputs}}
  %0:2 = spool.parallel %n, %old {cycles = 1} : (tensor<i64>, tensor<9xf32>) -> (tensor<i1>, tensor<9xf32>) {
  ^bb0(%tile: tensor<i64>, %output: tensor<9xf32>):
    spool.yield
  }
  return
}
