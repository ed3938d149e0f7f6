// What autograd and attention ask the CUDA driver from C++, where Python cannot answer: one device, with one stream.
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/MPSHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace {

template <c10::DeviceType kind>
struct Guard : c10::impl::NoOpDeviceGuardImpl<kind> {
  const c10::Device gpu{kind, 0};
  const c10::Stream stream{c10::Stream::DEFAULT, gpu};
  c10::Device getDevice() const override { return gpu; }
  c10::Device exchangeDevice(c10::Device) const override { return gpu; }
  c10::Stream getStream(c10::Device) const noexcept override { return stream; }
  c10::Stream getDefaultStream(c10::Device) const override { return stream; }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return stream; }
};

struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  long versionCuDNN() const override { return 0; }
  long versionRuntimeCuDNN() const override { return 0; }
};

struct AppleHooks : at::MPSHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

}  // namespace

extern "C" void install() {
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new Guard<c10::kCUDA>);
  // torch has no way to exchange its hooks. They hold no data, so ours fit in their place.
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}

// Autograd serves one kind of accelerator, so this build must no longer seem to have CUDA.
extern "C" void install_mps() {
  c10::impl::DeviceGuardImplRegistrar(c10::kMPS, new Guard<c10::kMPS>);
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) at::CUDAHooksInterface;
  new (const_cast<at::MPSHooksInterface*>(&at::detail::getMPSHooks())) AppleHooks;
}
