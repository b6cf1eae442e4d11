#pragma once

#include "runtime/kernels/epilogue/program.h"

// The vector loops of EpilogueProgram::run(): all of it but the final table lookup.
namespace blocq {

void interpret_sums(const EpilogueProgram& program, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                    const BlockOutput& output);
void interpret_matrix(const EpilogueProgram& program, const MatrixView& data,
                      const std::optional<Quantization>& quantization, std::int64_t rows,
                      std::int64_t columns, const BlockOutput& output);

}  // namespace blocq
