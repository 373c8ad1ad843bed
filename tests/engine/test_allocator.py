import os
import platform
import subprocess
import sys

import pytest

# The setting lasts for the whole process, so each run needs its own.
RUN = """
import resource, fibbench, numpy

class Hungry:
    frames = max_batch_size = 1
    faults = []

    def load(self, device, dtype):
        pass

    def encode_frames(self, frames):
        if len(self.faults) < 7:
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            activations = [b"x" * (20 << 20) for _ in range(6)]
            self.faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
        return numpy.stack([frame.mean((0, 1)) for frame in frames])

fibbench.evaluate(Hungry(), "demo", device="cpu", limit=4, workers=0)
print(Hungry.faults[0], sorted(Hungry.faults)[3])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
@pytest.mark.parametrize(
    ("environment", "reuses"),
    [
        ({}, True),
        ({"MALLOC_TRIM_THRESHOLD_": "131072"}, False),
        ({"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=131072"}, False),
    ],
)
def test_a_pass_reuses_the_memory_of_the_last_unless_the_user_has_set_the_allocator(environment, reuses):
    run = subprocess.run(
        [sys.executable, "-c", RUN], env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr
    first, usual = map(int, run.stdout.split())
    assert (usual < first / 4) == reuses
