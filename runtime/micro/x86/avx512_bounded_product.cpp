#define BLOCQ_VECTOR_TARGET HWY_AVX3
#include "runtime/micro/x86/one_target.h"

#include "runtime/micro/x86/avx512.h"
#include "runtime/micro/x86/bounded_product-inl.h"

void blocq::own::avx512::multiply_bounded(const GemmBlock& block) { N_AVX3::bounded::multiply_block(block); }
