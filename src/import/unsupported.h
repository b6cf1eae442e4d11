#pragma once

#include <string>
#include <vector>

#include "ir/op.h"

namespace blocq {

/// Stands in for a node that could not be imported. It yields `types`, and fails with `cause` when it is run.
OpPtr make_unsupported_op(std::string type, std::vector<DType> types, std::string cause);
bool is_unsupported(const Op& op);

}  // namespace blocq
