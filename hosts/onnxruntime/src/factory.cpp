// What the host finds when it loads the library.

#include <memory>
#include <string>

#include "blocq/info.h"
#include "options.h"
#include "provider.h"

namespace blocq::ort {
namespace {

class Factory final : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{}, version_(version()) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory* /*self*/) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory* /*self*/) noexcept { return "Blocq"; };
    GetVendorId = [](const OrtEpFactory* /*self*/) noexcept { return 0U; };
    GetVersion = [](const OrtEpFactory* self) noexcept {
      return static_cast<const Factory*>(self)->version_.c_str();
    };
    GetSupportedDevices = offer_cpu;
    CreateEp = create_provider;
    ReleaseEp = [](OrtEpFactory* /*self*/, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    // Blocq works in the host's own memory, but the host calls these without checking that they are there.
    CreateAllocator = create_nothing<OrtAllocator, const OrtMemoryInfo*, const OrtKeyValuePairs*>;
    ReleaseAllocator = [](OrtEpFactory* /*self*/, OrtAllocator* /*allocator*/) noexcept {};
    CreateDataTransfer = create_nothing<OrtDataTransferImpl>;
    IsStreamAware = [](const OrtEpFactory* /*self*/) noexcept { return false; };
  }

 private:
  template <class T, class... Arguments>
  static OrtStatus* create_nothing(OrtEpFactory* /*self*/, Arguments... /*arguments*/, T** result) noexcept {
    *result = nullptr;
    return nullptr;
  }

  /// One entry stands for all CPUs, since Blocq's threads use any of them.
  static OrtStatus* offer_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices, std::size_t count,
                              OrtEpDevice** offered, std::size_t room, std::size_t* offered_count) noexcept {
    *offered_count = 0;
    return status_of([&] {
      for (const OrtHardwareDevice* device : std::span(devices, count)) {
        if (room == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
        Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offered));
        *offered_count = 1;
        return;
      }
    });
  }

  static OrtStatus* create_provider(OrtEpFactory* /*self*/, const OrtHardwareDevice* const* /*devices*/,
                                    const OrtKeyValuePairs* const* /*metadata*/, std::size_t /*count*/,
                                    const OrtSessionOptions* session_options, const OrtLogger* logger,
                                    OrtEp** provider) noexcept {
    *provider = nullptr;
    return status_of(
        [&] { *provider = std::make_unique<Provider>(read_settings(session_options), logger).release(); },
        ORT_INVALID_ARGUMENT);
  }

  std::string version_;
};

}  // namespace
}  // namespace blocq::ort

// NOLINTBEGIN(readability-identifier-naming): the host looks these names up.
extern "C" BLOCQ_API OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                                  const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                                  std::size_t room, std::size_t* count) noexcept {
  *count = 0;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api)
    return base->GetApi(1)->CreateStatus(
        ORT_FAIL, "this ONNX Runtime is older than the one that Blocq's plugin was built for");
  Ort::InitApi(api);
  return blocq::ort::status_of([&] {
    if (room == 0) throw blocq::Error("the host has no room for Blocq's provider");
    factories[0] = std::make_unique<blocq::ort::Factory>().release();
    *count = 1;
  });
}

extern "C" BLOCQ_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<blocq::ort::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
