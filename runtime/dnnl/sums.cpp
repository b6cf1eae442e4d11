#include "runtime/dnnl/sums.h"

namespace blocq::onednn {

void add_integers(const std::int32_t* __restrict values, std::int32_t* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = static_cast<std::int32_t>(static_cast<std::uint32_t>(sums[i]) + values[i]);
  }
}

}  // namespace blocq::onednn
