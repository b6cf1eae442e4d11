#pragma once

#include <dnnl.hpp>
#include <string>
#include <utility>
#include <vector>

#include "runtime/step/step.h"

namespace blocq::onednn {

using Descriptor = dnnl::memory::desc;
/// A primitive's arguments by DNNL_ARG number.
using ArgumentList = std::vector<std::pair<int, Descriptor>>;

const dnnl::engine& engine();
dnnl::memory::data_type data_type(DType type);
Descriptor vector_of(DType type, std::int64_t size);

/// What every primitive has: a scratchpad of the caller's, without which calls could not overlap, and float32
/// arithmetic whatever ONEDNN_DEFAULT_FPMATH_MODE says.
dnnl::primitive_attr base_attributes();

/// Whether oneDNN has no kernel for the problem, or only its reference loop.
bool is_reference(const dnnl::primitive_desc& description);
/// Whether it has a kernel of the problem's own: neither the reference nor one that goes through GEMM.
bool is_direct(const dnnl::primitive_desc& description);

/// Use this to make every primitive, since it leaves oneDNN usable if memory runs out.
dnnl::primitive create_primitive(const dnnl::primitive_desc_base& description);

/// Throws if the status of a run is an error.
void check_run(dnnl_status_t status);

/// An immutable primitive with the descriptors of its arguments.
class Primitive {
 public:
  /// `extra` lists the arguments that the attributes call for.
  explicit Primitive(const dnnl::primitive_desc& description, ArgumentList extra = {});

  const std::string& name() const { return name_; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  friend class Call;
  dnnl::primitive primitive_;
  ArgumentList arguments_;
  std::string name_;
  std::size_t scratch_bytes_;
};

/// The memory objects through which one caller runs a primitive.
class Call {
 public:
  explicit Call(const Primitive& primitive);

  /// An argument that the primitive lacks is ignored.
  void set(int argument, const void* data);
  void run(const void* source, const void* weight, void* destination, void* scratch);

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

/// The state of a step: one call for each of its primitives.
struct Calls final : StepState {
  std::vector<Call> calls;
};

inline Call& call_of(const StepArguments& arguments, std::size_t index = 0) {
  return static_cast<Calls*>(arguments.state)->calls[index];
}

}  // namespace blocq::onednn
