"""A folder of the three components, Plimsoll's or the Vertical Pod Autoscaler's."""

import os
from pathlib import Path

ROLES = {"recommender": "*recommender", "updater": "*updater", "admission": "*admission*"}
Binaries = dict[str, Path]
"""By role."""


def find_binaries(directory: Path) -> Binaries:
    """Map "recommender", "updater" and "admission" to the executables in a directory."""
    found = {}
    for role, pattern in ROLES.items():
        paths = [p for p in directory.glob(pattern) if p.is_file() and os.access(p, os.X_OK)]
        if len(paths) != 1:
            raise FileNotFoundError(f"{directory}: need one {pattern}, found {len(paths)}")
        found[role] = paths[0].absolute()
    return found
