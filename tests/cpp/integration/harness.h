#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "integration/problem.h"
#include "runtime/session/model.h"

// Environment variables of the integration tests:
//   BLOCQ_TEST_ISA    the instruction set to cap to. All tests are skipped if the CPU lacks it.
//   BLOCQ_TEST_SHORT  if set, a few small cases of each kind, for emulators.
//   BLOCQ_TEST_SEEDS  FIRST-LAST, to repeat one case or to try many more.
namespace blocq::test {

/// The defaults, with the process's instruction set.
Options test_options();
bool short_run();
/// The same, with a thread count. Kernels cut their work by it, however few CPUs there are.
Options any_threads(Random& random);

/// Calls `body` with each of `count` seeds, and stops at the first that fails.
void for_each_seed(int count, FunctionRef<void(Random&)> body);

/// From now on, the heap hands out memory that is full of this byte. Returns false if it can't.
bool fill_new_memory_with(std::uint8_t byte);

/// Runs with each input and output against an inaccessible page, so that any access past its end faults, and
/// with garbage in the outputs and the arena. Expects the same bytes again after a call on other data.
std::vector<Tensor> run_guarded(const Model& model, const std::vector<Tensor>& feeds);
/// What the plan for these feeds says of the model's contraction.
NodeFacts contraction_facts(const Model& model, const std::vector<Tensor>& feeds);

/// Runs the problem's model. Checks the contract, on CPUs with AVX2 also the bytes of a quantized result, and
/// that the weight can be had back from whatever form the kernel keeps.
void expect_right_result(const Model& model, const Problem& problem, const Sums& sums);

/// Offloads the problem with each choice of int8 kernels, and checks its result and that no reference
/// kernel ran.
void expect_contract(const Problem& problem, Options options = test_options());

}  // namespace blocq::test
