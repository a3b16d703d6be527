#include "Families.h"

namespace tensorspool::runtime {

std::span<const KernelFamily> kernelFamilies() {
  // Rows of one name are listed together in the documentation.
  static const auto& families = *new std::vector<KernelFamily>{
      // Kernels that move values.
      {"Lists", listSlotKernels()},
      {"Lists", listRowKernels()},
      {"Arrays and stacks", arrayKernels()},
      {"Arrays and stacks", stackKernels()},
      {"Arrays and stacks", bufferKernels()},
      {"Optionals", optionalKernels()},
      {"Variables", variableKernels()},
      {"Optimizers", optimizerKernels()},
      {"Shapes", shapeKernels()},
      {"Layout", joiningKernels()},
      {"Layout", slicingKernels()},
      {"Layout", reorderingKernels()},
      {"Layout", paddingKernels()},
      {"Filling", fillingKernels()},
      {"Diagonals", diagonalKernels()},
      {"Gather and scatter", gatheringKernels()},
      {"Gather and scatter", scatteringKernels()},
      {"Gather and scatter", indexKernels()},
      {"Gradient sums", gradientKernels()},
      {"Checks and printing", effectKernels()},
      {"Random", randomKernels()},
      {"Ragged and sparse", raggedKernels()},
      {"Ragged and sparse", sparseKernels()},
      {"Control flow", steeringKernels()},
      {"Rewritten", rewrittenKernels()},

      // Kernels that compute.
      {"Elementwise", unaryMathKernels()},
      {"Elementwise", binaryMathKernels()},
      {"Elementwise", logicKernels()},
      {"Elementwise", castKernels()},
      {"Elementwise", activationKernels()},
      {"Elementwise", specialFunctionKernels()},
      {"Reductions", reductionKernels()},
      {"Reductions", scanKernels()},
      {"Reductions", softmaxKernels()},
      {"Products", matMulKernels()},
      {"Products", einsumKernels()},
      {"Linear algebra", solverKernels()},
      {"Linear algebra", qrKernels()},
      {"Linear algebra", tridiagonalKernels()},
      {"Linear algebra", spectralKernels()},
      {"Neural networks", convolutionKernels()},
      {"Neural networks", poolingKernels()},
      {"Neural networks", batchNormKernels()},
      {"Fourier transforms", signalKernels()},
      {"Sorting and searching", sortingKernels()},
      {"Sorting and searching", countingKernels()},
      {"Sorting and searching", suppressionKernels()},
      {"Segments", segmentKernels()},
      {"Neural networks", cellKernels()},
      {"Neural networks", resizingKernels()},
  };
  return families;
}

} // namespace tensorspool::runtime
