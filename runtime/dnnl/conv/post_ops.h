#pragma once

#include <vector>

#include "ops/fused/epilogue.h"
#include "runtime/dnnl/primitive.h"

namespace blocq::onednn {

/// An epilogue, but for its table, as oneDNN's post-ops.
struct PostOps {
  dnnl::post_ops chain;
  /// The epilogue's operands, in order.
  ArgumentList operands;
};

/// `result` is the shape of the channels-last result.
PostOps make_post_ops(const Epilogue& epilogue, const Shape& result);

/// Whether the post-ops give the epilogue's result. They multiply by ratios of its scales, which must not
/// overflow, and oneDNN allows only 32 post-ops.
bool fits_post_ops(const Epilogue& epilogue);

}  // namespace blocq::onednn
