#pragma once

#include "runtime/kernels/attention/operands.h"

// The kernel's loop nest. Scores, terms and results have a column for each query. A term is an exponential
// before the division by the total, and a weight one after it, which quantized models may round.
// clang-format off
//   for each block of up to 64 queries of one head            threads share these
//     for each tile of 72 keys
//       scores[key][query] = K[key] . Q[query]
//       scales, masks and roundings
//       terms = exp(scores - largest so far)                  the running softmax
//       result = result * correction + V^T terms              if the weights are not rounded
//     for each tile again                                     if they are
//       result += V^T round(terms * correction / total)
//     scale, transpose, quantize and store the result
// clang-format on
namespace blocq::own::attention {

void attend(const Problem& problem, const AttentionSequence& sequence, Operands& operands,
            const Block& block);

}  // namespace blocq::own::attention
