"""Prepare the docstrings for the site: their maths as Markdown's, and only the public methods."""

import re
from pathlib import Path
from typing import Any

import griffe

import ermopt

_API_PAGE = Path(__file__).parents[1] / "api.md"
_DISPLAYED = re.compile(r"^\.\. math::(.*(?:\n +.+)*)", re.MULTILINE)
_INLINE = re.compile(r":math:`([^`]+)`")
_SHARED_ENTRY = re.compile(r"^(?P<names>\w+(, \w+)+)(?P<rest>( : .*)?(\n {4}.*)*)$", re.MULTILINE)


class ForSite(griffe.Extension):
    """Rewrite each docstring as it is read."""

    def __init__(self) -> None:
        code = " ".join(re.findall(r"`([^`]+)`", _API_PAGE.read_text("utf-8")))
        self._public = {"__init__", *re.findall(r"\w+", code)}

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """List the public names, which are computed on import and so hidden from griffe."""
        if pkg.name == "ermopt":
            pkg.exports = list(ermopt.__all__)

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        is_member = obj.parent is not None and obj.parent.is_class
        if is_member and obj.name not in self._public:
            obj.docstring = None  # which keeps it off the page
            return
        text = _DISPLAYED.sub(r"$$\1$$", obj.docstring.value)
        text = _INLINE.sub(r"$\1$", text)
        obj.docstring.value = _SHARED_ENTRY.sub(_one_entry_each, text)


def _one_entry_each(entry: re.Match[str]) -> str:
    """Part ``a, c : float``, or griffe would show the first name's default for them all."""
    return "\n".join(name + entry["rest"] for name in entry["names"].split(", "))
