#include "Families.h"

namespace tensorspool::runtime {

// Kernels that move values.
KernelTable listSlotKernels();
KernelTable listRowKernels();
KernelTable arrayKernels();
KernelTable stackKernels();
KernelTable bufferKernels();
KernelTable optionalKernels();
KernelTable variableKernels();
KernelTable lockKernels();
KernelTable optimizerKernels();
KernelTable shapeKernels();
KernelTable joiningKernels();
KernelTable slicingKernels();
KernelTable reorderingKernels();
KernelTable paddingKernels();
KernelTable fillingKernels();
KernelTable diagonalKernels();
KernelTable gatheringKernels();
KernelTable scatteringKernels();
KernelTable indexKernels();
KernelTable gradientKernels();
KernelTable effectKernels();
KernelTable randomKernels();
KernelTable raggedKernels();
KernelTable sparseKernels();
KernelTable steeringKernels();
KernelTable rewrittenKernels();
KernelTable tableKernels();
KernelTable splittingKernels();
KernelTable stringJoiningKernels();
KernelTable conversionKernels();
KernelTable hashingKernels();
KernelTable regexKernels();
KernelTable unicodeKernels();
KernelTable exampleKernels();
KernelTable decodingKernels();
KernelTable croppingKernels();
KernelTable colourKernels();
KernelTable warpingKernels();
KernelTable columnKernels();
KernelTable checkpointedKernels();

// Kernels that compute.
KernelTable unaryMathKernels();
KernelTable binaryMathKernels();
KernelTable addKernels();
KernelTable logicKernels();
KernelTable castKernels();
KernelTable activationKernels();
KernelTable specialFunctionKernels();
KernelTable reductionKernels();
KernelTable scanKernels();
KernelTable softmaxKernels();
KernelTable matMulKernels();
KernelTable einsumKernels();
KernelTable solverKernels();
KernelTable qrKernels();
KernelTable tridiagonalKernels();
KernelTable spectralKernels();
KernelTable convolutionKernels();
KernelTable poolingKernels();
KernelTable batchNormKernels();
KernelTable signalKernels();
KernelTable sortingKernels();
KernelTable countingKernels();
KernelTable suppressionKernels();
KernelTable segmentKernels();
KernelTable cellKernels();
KernelTable resizingKernels();
KernelTable sparseMathKernels();
KernelTable ctcLossKernels();
KernelTable ctcDecoderKernels();
KernelTable editDistanceKernels();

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
      {"Variables", lockKernels()},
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
      {"Tables", tableKernels()},
      {"Strings", splittingKernels()},
      {"Strings", stringJoiningKernels()},
      {"Strings", conversionKernels()},
      {"Strings", hashingKernels()},
      {"Strings", regexKernels()},
      {"Strings", unicodeKernels()},
      {"Examples", exampleKernels()},
      {"Images", decodingKernels()},
      {"Images", croppingKernels()},
      {"Images", colourKernels()},
      {"Images", warpingKernels()},
      {"Ragged and sparse", columnKernels()},
      {"Rewritten", checkpointedKernels()},

      // Kernels that compute.
      {"Elementwise", unaryMathKernels()},
      {"Elementwise", binaryMathKernels()},
      {"Elementwise", addKernels()},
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
      {"Ragged and sparse", sparseMathKernels()},
      {"Sequences", ctcLossKernels()},
      {"Sequences", ctcDecoderKernels()},
      {"Sequences", editDistanceKernels()},
      {"Segments", segmentKernels()},
      {"Neural networks", cellKernels()},
      {"Neural networks", resizingKernels()},
  };
  return families;
}

} // namespace tensorspool::runtime
