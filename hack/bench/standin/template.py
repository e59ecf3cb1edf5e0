"""An object's JSON with blanks, which is far quicker to fill in than an object is to serialise."""

import json
import re

from client import Json
from standin.store import Render

_VERSION = "@version@"


class Template:
    def __init__(self, specimen: Json, **blanks: str) -> None:
        """Each keyword names a blank, and gives the specimen's text that it takes the place of."""
        names = {text: name for name, text in (blanks | {"version": _VERSION}).items()}
        longest_first = sorted(names, key=len, reverse=True)
        pattern = "|".join(re.escape(text) for text in longest_first)
        escaped = _compact(specimen).replace("%", "%%")
        self._format = re.sub(pattern, lambda found: f"%({names[found[0]]})s", escaped)

    def fill(self, **values: object) -> str:
        return self._format % values


def fixed(stored: Json) -> Render:
    text = _compact(stored)
    return lambda version: text.replace(_VERSION, str(version), 1)


def _compact(stored: Json) -> str:
    metadata = stored["metadata"] | {"resourceVersion": _VERSION}
    return json.dumps(stored | {"metadata": metadata}, separators=(",", ":"))
