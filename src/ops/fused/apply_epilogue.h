#pragma once

#include <optional>

#include "ops/fused/epilogue.h"

// The type rule, shape rule and portable kernel of an epilogue. Its operands are the node's inputs from
// `first_operand` on.
namespace blocq {

void check_operand_types(const Epilogue& epilogue, InputTypes inputs, std::size_t first_operand);
/// `shape` broadcast with every operand.
Shape shape_after(const Epilogue& epilogue, Shape shape, Inputs inputs, std::size_t first_operand);

/// `data` is float32, or 8-bit if it has a `quantization`. It may be `output` itself.
void apply_epilogue(const Epilogue& epilogue, const Tensor& data,
                    const std::optional<Quantization>& quantization, Inputs inputs, std::size_t first_operand,
                    Tensor& output);

}  // namespace blocq
