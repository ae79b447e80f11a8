"""How threads share the cores."""

import pytest
import torch
from threadpoolctl import ThreadpoolController

from bundles.runtime.threads import numpy_on_one_thread


def test_numpy_keeps_to_one_thread_only_meanwhile_and_pytorch_keeps_its_own():
    pools = ThreadpoolController().select(prefix="libscipy_openblas")
    if not pools.info():
        pytest.skip("NumPy has another BLAS")
    of_torch = torch.get_num_threads()
    with pools.limit(limits=2):
        with numpy_on_one_thread():
            assert {pool["num_threads"] for pool in pools.info()} == {1}
            assert torch.get_num_threads() == of_torch
        assert {pool["num_threads"] for pool in pools.info()} == {2}
