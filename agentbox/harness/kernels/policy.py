"""What kernels and test runs may see and use."""

import os
from pathlib import Path

from agentbox.core.core import Core
from agentbox.sandbox.launcher import Policy

MAX_MATH_THREADS = 4


def policy_for(core: Core, workspace: Path, *readable: Path, **env: str) -> Policy:
    settings = core.settings.harness
    # Each BLAS thread reserves tens of megabytes, which on a large machine would use the limit up.
    threads = str(min(os.cpu_count() or 1, MAX_MATH_THREADS))
    policy = Policy(
        workspace,
        readable=[*map(Path, settings.readable), *readable],
        env={"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads, **env},
        memory_mb=settings.memory_mb,
    )
    return core.sandbox.equipped(policy)
