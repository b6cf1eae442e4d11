#include "ops/tensor/any_rank_transpose.h"

#include <algorithm>

#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/copy.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

std::unique_ptr<Op> read_matrix_transpose(OpReader& reader) {
  return std::make_unique<MatrixTranspose>(reader.flag("rows_first", false), reader.flag("swap", false));
}

std::unique_ptr<Op> read_channel_transpose(OpReader& reader) {
  return std::make_unique<ChannelTranspose>(reader.flag("to_last", false));
}

const OpRegistration kRegistration = {fused_definition("ChannelTranspose", 1, 1, read_channel_transpose),
                                      fused_definition("MatrixTranspose", 1, 1, read_matrix_transpose)};

}  // namespace

MatrixTranspose::MatrixTranspose(bool rows_first, bool swap)
    : AnyRankTranspose(fused_spec("MatrixTranspose",
                                  {{"rows_first", std::int64_t{rows_first}}, {"swap", std::int64_t{swap}}})),
      rows_first_(rows_first),
      swap_(swap) {}

Ints MatrixTranspose::permutation(std::int64_t rank) const {
  Ints order = axes_in_order(rank);
  if (rank < 2) return order;
  if (rows_first_) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swap_) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

ChannelTranspose::ChannelTranspose(bool to_last)
    : AnyRankTranspose(fused_spec("ChannelTranspose", {{"to_last", std::int64_t{to_last}}})),
      to_last_(to_last) {}

Ints ChannelTranspose::permutation(std::int64_t rank) const {
  Ints order = axes_in_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, to_last_ ? order.begin() + 2 : order.end() - 1, order.end());
  return order;
}

std::vector<Shape> AnyRankTranspose::result_shapes(Inputs inputs) const {
  Shape shape;
  for (const std::int64_t axis : permutation(inputs[0].rank())) shape.push_back(inputs[0].shape()[axis]);
  return {shape};
}

Traits AnyRankTranspose::traits() const {
  return {.movement = Movement::Rearranges, .in_regions = InRegions::AsItIs, .keeps_rank = true};
}

void AnyRankTranspose::run(Inputs inputs, Outputs outputs) const {
  transpose_into(inputs[0], permutation(inputs[0].rank()), outputs[0]);
}

}  // namespace blocq
