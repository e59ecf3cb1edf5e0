"""JSON merge patches, and JSON patches within objects."""

from typing import Any

from client import Json


def merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def patched(target: Json, operations: list[Json]) -> Json:
    for operation in operations:
        steps = operation["path"].split("/")[1:]
        *parents, leaf = (step.replace("~1", "/").replace("~0", "~") for step in steps)
        node = target
        for key in parents:
            node = node[key]
        if operation["op"] in ("add", "replace"):
            node[leaf] = operation["value"]
        elif operation["op"] == "remove":
            del node[leaf]
        else:
            raise NotImplementedError(f"the JSON patch operation {operation['op']}")
    return target
