#include "hosts/c/status.h"

#include <cxxabi.h>

#include <new>

namespace blocq::c_api {
namespace {

constexpr const char* kOutOfMemory = "out of memory";

thread_local std::string message;
thread_local const char* last_error = "";

blocq_status failure(blocq_status status, const char* text) {
  try {
    last_error = message.assign(text).c_str();
  } catch (const std::bad_alloc&) {
    last_error = kOutOfMemory;
  }
  return status;
}

}  // namespace

blocq_status status_of(FunctionRef<void()> body) {
  try {
    body();
    return BLOCQ_OK;
  } catch (const Cancelled& error) {
    return failure(BLOCQ_CANCELLED, error.what());
  } catch (const BadArgument& error) {
    return failure(BLOCQ_BAD_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return failure(BLOCQ_ERROR, kOutOfMemory);
  } catch (const std::exception& error) {
    return failure(BLOCQ_ERROR, error.what());
  } catch (const abi::__forced_unwind&) {
    // This is pthread_cancel() ending the thread, and stopping it would abort the process.
    throw;
  } catch (...) {
    return failure(BLOCQ_ERROR, "an unknown error");
  }
}

}  // namespace blocq::c_api

const char* blocq_last_error() { return blocq::c_api::last_error; }
