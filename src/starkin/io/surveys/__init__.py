"""One declaration for each survey and release. A file here that sets SURVEY or RELEASE is found by itself."""

import pkgutil
from importlib import import_module

from starkin.io.surveys.declaration import Release, Survey

_MODULES = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
SURVEYS: list[Survey] = [module.SURVEY for module in _MODULES if hasattr(module, "SURVEY")]
RELEASES: dict[str, Release] = {module.RELEASE.key: module.RELEASE for module in _MODULES if hasattr(module, "RELEASE")}
