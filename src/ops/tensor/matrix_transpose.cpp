#include "ops/tensor/matrix_transpose.h"

#include <algorithm>
#include <numeric>

#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

std::unique_ptr<Op> read_matrix_transpose(OpReader& reader) {
  return std::make_unique<MatrixTranspose>(reader.flag("rows_first", false), reader.flag("swap", false));
}

const OpRegistration kRegistration = {fused_definition("MatrixTranspose", 1, 1, read_matrix_transpose)};

}  // namespace

MatrixTranspose::MatrixTranspose(bool rows_first, bool swap)
    : Op(fused_spec("MatrixTranspose",
                    {{"rows_first", std::int64_t{rows_first}}, {"swap", std::int64_t{swap}}})),
      rows_first_(rows_first),
      swap_(swap) {}

Ints MatrixTranspose::permutation(std::int64_t rank) const {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank < 2) return order;
  if (rows_first_) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swap_) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

std::vector<Shape> MatrixTranspose::result_shapes(Inputs inputs) const {
  Shape shape;
  for (const std::int64_t axis : permutation(inputs[0].rank())) shape.push_back(inputs[0].shape()[axis]);
  return {shape};
}

Traits MatrixTranspose::traits() const {
  return {.movement = Movement::Rearranges, .in_regions = InRegions::AsItIs, .keeps_rank = true};
}

void MatrixTranspose::run(Inputs inputs, Outputs outputs) const {
  transpose_into(inputs[0], permutation(inputs[0].rank()), outputs[0]);
}

}  // namespace blocq
