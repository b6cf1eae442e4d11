#pragma once

#include <onnxruntime_cxx_api.h>

#include <exception>

namespace blocq::ort {

inline constexpr const char* kProviderName = "BlocqExecutionProvider";

/// No exception may cross the C API, so every callback runs its body in here.
template <class Action>
OrtStatus* status_of(const Action& action, OrtErrorCode code = ORT_FAIL) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(code, error.what());
  } catch (...) {
    return Ort::GetApi().CreateStatus(code, "Blocq failed for an unknown reason");
  }
}

}  // namespace blocq::ort
