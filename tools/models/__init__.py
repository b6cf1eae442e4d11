"""Downloads, exports and quantizes the real models. Runs in the `models` environment."""
