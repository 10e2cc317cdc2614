"""The kernels, one to a file. Each operator of `graph/ops/` has the one of its name."""

import importlib
import pkgutil

from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.graph.ops.operator import Operator

__all__ = ["Kernel", "Reach", "Site"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
if _lacking := [
    name
    for name, kind in Operator.KINDS.items()
    if (kind,) not in (kernel.OPERATORS for kernel in Kernel.ALL)
]:
    raise ImportError(f"no kernel computes {', '.join(_lacking)}")
