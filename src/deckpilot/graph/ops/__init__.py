"""The operators, one to a file. Defining one makes it known, and `codegen` needs its kernel."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
