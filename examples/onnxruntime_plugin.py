"""Runs the demo model in ONNX Runtime, with Blocq as its execution provider."""

import numpy as np
import onnxruntime

import onnxruntime_ep_blocq as plugin

onnxruntime.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
options = onnxruntime.SessionOptions()
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
options.add_provider_for_devices(devices, {"threads": "2"})

session = onnxruntime.InferenceSession("demo/digits.onnx", options, enable_fallback=False)
(logits,) = session.run(None, {"input": np.load("demo/images.npy")})
accuracy = np.mean(logits.argmax(axis=1) == np.load("demo/labels.npy"))
print(f"{session.get_providers()[0]}: {accuracy:.1%} right")
