"""Patch a module once it is imported, so that a process pays only for the modules that it uses."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any

Patch = Callable[[Any], None]


def patch_on_import(patches: Mapping[str, Patch]) -> None:
    """Call each function with the module of that name: now if it is imported, or else then."""
    pending = {name: patch for name, patch in patches.items() if name not in sys.modules}
    sys.meta_path.insert(0, _PatchingFinder(pending))
    for name in [name for name in patches if name not in pending]:
        patches[name](sys.modules[name])


class _PatchingFinder:
    def __init__(self, patches: dict[str, Patch]) -> None:
        self._patches = patches

    def find_spec(self, name: str, *_: Any) -> Any:
        patch = self._patches.pop(name, None)  # So that the search below skips this finder.
        if patch is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._patches[name] = patch
        if spec is not None:
            spec.loader = _PatchingLoader(spec.loader, patch)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any, patch: Patch) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)
