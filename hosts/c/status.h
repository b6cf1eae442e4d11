#pragma once

#include <string>

#include "base/function_ref.h"
#include "blocq/c_api.h"
#include "blocq/error.h"

// Turns exceptions into status codes and messages.
namespace blocq::c_api {

/// Becomes BLOCQ_BAD_ARGUMENT.
class BadArgument : public Error {
 public:
  using Error::Error;
};

/// Runs the body of an API function, and keeps what it throws for blocq_last_error().
blocq_status status_of(FunctionRef<void()> body);

/// Throws BadArgument with the parameter's name if the pointer is null.
template <class T>
T* required(T* pointer, const char* parameter) {
  if (pointer == nullptr) throw BadArgument(std::string(parameter) + " is null");
  return pointer;
}

/// Stores what `make` returns through an API function's last parameter, or null if it throws.
template <class T, class Make>
blocq_status yield(T** result, const char* parameter, const Make& make) {
  return status_of([&] {
    *required(result, parameter) = nullptr;
    *result = make();
  });
}

}  // namespace blocq::c_api
