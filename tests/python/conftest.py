import numpy as np
import pytest

pytest.register_assert_rewrite("helpers")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def file_of(tmp_path):
    """Writes bytes, or an array as .npy, to a temporary file and returns its path."""

    def write(content, name="model.onnx"):
        path = tmp_path / name
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            np.save(path, content)
        return path

    return write
