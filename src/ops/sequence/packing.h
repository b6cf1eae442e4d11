#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "blocq/tensor.h"

// At run time a sequence is one int64 vector, so that plans, bodies and compiled files carry it like any
// tensor. Each of its items takes a run of words: its type, its rank, its dimensions, and its elements padded
// with zeros to a whole word.
namespace blocq {

inline constexpr DType kPackedType = DType::Int64;
/// The attribute in which the importer gives the items' type to operators that take tensors out of a
/// sequence.
inline constexpr std::string_view kItemTypeAttribute = "item_type";

Tensor pack_sequence(std::span<const Tensor> items);
/// The items view `packed`. Throws if it is not a valid sequence, which a corrupt compiled file can cause.
std::vector<Tensor> unpack_sequence(const Tensor& packed);

}  // namespace blocq
