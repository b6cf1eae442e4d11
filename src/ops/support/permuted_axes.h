#pragma once

#include "ir/traits.h"

// Restates per-axis parameters, for Op::for_permuted_axes(). `order` is as there.
namespace blocq {

/// Where each of these axes is after the permutation.
Ints permuted_axes(Ints axes, const Ints& order);

/// Restates an input that lists axes, and stands for the first `default_count` axes if left out. Returns
/// false unless its elements are known.
bool restate_axis_list(Restatement& result, Inputs inputs, std::size_t input, std::int64_t default_count,
                       const Ints& order);

/// The same for an optional input of one or more lists with an entry for each axis.
bool restate_per_axis_lists(Restatement& result, Inputs inputs, std::size_t input, const Ints& order);

}  // namespace blocq
