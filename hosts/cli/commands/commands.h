#pragma once

#include "arguments.h"

// Each returns the exit status, or throws.
namespace blocq::cli {

int run_command(const Arguments& arguments);
int explain_command(const Arguments& arguments);
int check_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int compare_command(const Arguments& arguments);
int compile_command(const Arguments& arguments);
int info_command(const Arguments& arguments);

}  // namespace blocq::cli
