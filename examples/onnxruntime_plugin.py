"""Runs the demo model in ONNX Runtime, with Blocq as its execution provider."""

import numpy as np
import onnxruntime

import onnxruntime_ep_blocq as plugin

options = onnxruntime.SessionOptions()
plugin.configure(options, threads=2)

session = onnxruntime.InferenceSession("demo/digits.onnx", options, enable_fallback=False)
(logits,) = session.run(None, {"input": np.load("demo/images.npy")})
accuracy = np.mean(logits.argmax(axis=1) == np.load("demo/labels.npy"))
print(f"{session.get_providers()[0]}: {accuracy:.1%} right")
