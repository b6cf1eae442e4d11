#pragma once

#include <optional>
#include <string>

#include "ir/quantization.h"
#include "ir/registry.h"

// How fused operators are spelled as attributes. Compiled files store these, so the names must not change.
namespace blocq {

OpSpec fused_spec(std::string type, Attributes attributes, std::size_t output_count = 1);
/// Registers an operator of Blocq's own domain. `make` is called once the opset has been checked.
OpDefinition fused_definition(std::string_view type, std::size_t min_inputs, std::size_t max_inputs,
                              std::unique_ptr<Op> (*make)(OpReader&), std::size_t max_outputs = 1);

/// As `<prefix>type`, `<prefix>scale` and `<prefix>zero_point`, which are all left out if there is none.
void write_quantization(Attributes& attributes, const std::string& prefix,
                        const std::optional<Quantization>& quantization);
std::optional<Quantization> read_quantization(OpReader& reader, const std::string& prefix);

}  // namespace blocq
