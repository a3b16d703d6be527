// Each family of kernels is one file, which exports a table:
//
//     KernelTable fillKernels() {
//       static constexpr Kernel kTable[] = {{"Fill", fill}, {"Range", range}};
//       return kTable;
//     }
#pragma once

#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

using KernelTable = std::span<const Kernel>;

// Kernels that move values.
KernelTable listSlotKernels();
KernelTable listRowKernels();
KernelTable arrayKernels();
KernelTable stackKernels();
KernelTable bufferKernels();
KernelTable optionalKernels();
KernelTable variableKernels();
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

// Kernels that compute.
KernelTable unaryMathKernels();
KernelTable binaryMathKernels();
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

} // namespace tensorspool::runtime
