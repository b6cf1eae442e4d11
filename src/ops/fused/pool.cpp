#include "ops/fused/pool.h"

#include "ir/traits.h"
#include "ops/fused/apply_epilogue.h"
#include "ops/fused/spec.h"
#include "ops/pool/kernels.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

OpSpec spec_of(const PoolParams& params) {
  Attributes attributes;
  attributes.set("kind", std::string(params.kind == PoolParams::Kind::Max ? "max" : "average"));
  params.window.write(attributes);
  if (params.count_include_pad) attributes.set("count_include_pad", std::int64_t{1});
  write_quantization(attributes, "input_", params.input);
  params.epilogue.write(attributes);
  return fused_spec("FusedPool", std::move(attributes));
}

std::unique_ptr<Op> read_pool(OpReader& reader) {
  reader.required<std::string>("kind");
  return std::make_unique<FusedPool>(PoolParams{.kind = reader.choice("kind", {"max", "average"}) == 0
                                                            ? PoolParams::Kind::Max
                                                            : PoolParams::Kind::Average,
                                                .window = Window::read(reader),
                                                .count_include_pad = reader.flag("count_include_pad", false),
                                                .input = read_quantization(reader, "input_"),
                                                .epilogue = Epilogue::read(reader)});
}

const OpRegistration kRegistration = {fused_definition("FusedPool", 1, 1, read_pool)};

}  // namespace

FusedPool::FusedPool(PoolParams params) : Op(spec_of(params)), params_(std::move(params)) {
  if (params_.epilogue.operand_count() > 0) fail("a pool's epilogue cannot have operands");
}

Geometry FusedPool::geometry(const Shape& data) const {
  if (data.size() > 5) fail("the input must have 1 to 3 spatial axes, but its shape is ", data);
  return pool_geometry(params_.window, data);
}

std::vector<DType> FusedPool::result_types(InputTypes inputs) const {
  require_type(inputs[0], stored_type(params_.input));
  return {params_.epilogue.result_type()};
}

std::vector<Shape> FusedPool::result_shapes(Inputs inputs) const {
  const Shape& data = inputs[0].shape();
  const Geometry window = geometry(data);
  return {image_shape(data[0], data[1], window.output)};
}

Traits FusedPool::traits() const { return {.keeps_rank = true}; }

void FusedPool::run(Inputs inputs, Outputs outputs) const {
  Tensor reals = inputs[0];
  if (params_.input) {
    reals = Tensor(DType::Float32, reals.shape());
    apply_epilogue({}, inputs[0], params_.input, inputs, 1, reals);
  }
  Tensor pooled = params_.epilogue.output ? Tensor(DType::Float32, outputs[0].shape()) : outputs[0];
  if (params_.kind == PoolParams::Kind::Max) {
    max_pool(geometry(reals.shape()), reals, pooled);
  } else {
    sum_pool(geometry(reals.shape()), params_.count_include_pad ? Divisor::WithPadding : Divisor::Elements,
             reals, pooled);
  }
  apply_epilogue(params_.epilogue, pooled, std::nullopt, inputs, 1, outputs[0]);
}

}  // namespace blocq
