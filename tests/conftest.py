import os
from pathlib import Path

import pytest
from filelock import FileLock

import upright


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained("cart")` or `trained("rotary", "balance")`: the path of a policy, trained once by the default recipe."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share their policies
        folder = folder.parent

    def train(rig="cart", task="swing-up"):
        path = folder / f"{rig}-{task}.onnx"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                upright.train_policy(rig=rig, task=task, output=path)
        return path

    return train


@pytest.fixture(scope="session")
def shared_logs():
    folder = Path(__file__).parents[2] / "shared" / "logs"
    if not folder.is_dir():
        pytest.skip("other people's recordings are not beside this checkout")
    return folder
