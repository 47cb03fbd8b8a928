"""The message types that can be verified."""

from __future__ import annotations

from collections.abc import Callable

from ctx_verifier.messages import cdr
from ctx_verifier.messages.codec import Codec
from ctx_verifier.messages.foreign import READERS, foreign_codec
from ctx_verifier.messages.layout import Layout, installed_layout

DETECTION_TYPES = (cdr.CODEC.message_type, *READERS)


def codec_for(type_name: str, layout_of: Callable[[str], Layout] = installed_layout) -> Codec:
    """The codec of one of DETECTION_TYPES. Raises InputError if its layout is not to be had."""
    if type_name == cdr.CODEC.message_type:
        return cdr.CODEC
    return foreign_codec(type_name, layout_of(type_name))
