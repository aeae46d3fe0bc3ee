import os
import subprocess
import sys

import pytest

SCRIPT = """
import numba, numpy as np
from brainlesslab.nodes.lanes import at_least, load, select, store

@numba.njit
def chosen(values, masks):
    for byte in range(256):
        store(values, byte, select(byte, 2 * load(values, byte), -1))
        masks[byte] = at_least(load(values, byte), 0)

values, masks = np.ones((256, 8)), np.zeros(256, np.uint8)
chosen(values, masks)
bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
print((values == np.where(bits, 2, -1)).all(), masks.tolist() == list(range(256)))
"""


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic"}])
def test_bit_k_of_a_mask_is_lane_k_on_any_processor(processor):
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=os.environ | processor, capture_output=True, text=True)
    assert done.stdout == "True True\n", done.stderr
