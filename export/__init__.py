"""A policy as one ONNX file, and the proof that the file behaves like it."""
