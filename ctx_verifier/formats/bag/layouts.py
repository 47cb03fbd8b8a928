"""The layout of a topic's type: as the bag records it, or else as it is installed."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg

from ctx_verifier.errors import InputError
from ctx_verifier.formats.bag.files import Topic
from ctx_verifier.messages.layout import SEQUENCE, Field, Layout, installed_layout, primitive

# rosbag2 joins the IDL files of a type and of those that it uses under such headings.
_IDL_HEADING = re.compile(r"^=+\nIDL: .*\n", re.MULTILINE)
_IDL_DIRECTIVE = re.compile(r"^\s*#.*", re.MULTILINE)  # such as #include, which rosbags refuses


def layout_of(topic: Topic) -> Layout:
    """Humble's sqlite3 bags record no definitions, and its mcap bags may lack some."""
    with suppress(KeyError, TypesysError, UnicodeError, RecursionError):
        return _layout(topic.type, _recorded_types(topic), {})
    try:
        return installed_layout(topic.type)
    except InputError as error:
        raise InputError(f"the bag has no whole definition of its type, and {error}") from None


def _recorded_types(topic: Topic) -> dict[str, Any]:
    text = topic.definition.decode()
    if topic.definition_encoding == "ros2msg" and text:
        return get_types_from_msg(text, topic.type)
    files = filter(str.strip, _IDL_HEADING.split(text))
    found = (get_types_from_idl(_IDL_DIRECTIVE.sub("", file)) for file in files)
    return {name: each for types in found for name, each in types.items()}


def _layout(name: str, types: dict[str, Any], done: dict[str, Layout]) -> Layout:
    if name not in done:
        constants, described = types[name]
        fields = []
        for field, (node, detail) in described:
            length = None
            if node in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                length = detail[1] if node == Nodetype.ARRAY else SEQUENCE
                node, detail = detail[0]
            kind = _layout(detail, types, done) if node == Nodetype.NAME else primitive(detail[0])
            fields.append(Field(field, kind, length))
        done[name] = Layout(tuple(fields), {constant: value for constant, _, value in constants})
    return done[name]
