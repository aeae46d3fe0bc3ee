"""Simulate self-organising networks on cognitive tasks and audit what their activity decodes to.

The public names are listed in `__init__.pyi`, and each is imported when first used.
"""

import time

import lazy_loader

_IMPORTED_AT = time.time()  # the kernel cache distrusts source that is newer
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version  # slower to import than this package

        return version(__name__)
    return _public(name)
