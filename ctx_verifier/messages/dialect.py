"""How one detector fills its messages: what its class ids mean, and whose pixels its boxes use."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ctx_verifier.arrays import Floats
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera, canonical_class
from ctx_verifier.messages.codec import Message
from ctx_verifier.notices import ClassNumbers

# By COCO's category id; a dash is an id that has no annotations.
_COCO91 = (
    "-,person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,-,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,-,"
    "backpack,umbrella,-,-,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,-,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,"
    "couch,potted plant,bed,-,dining table,-,-,toilet,-,tv,laptop,mouse,remote,keyboard,"
    "cell phone,microwave,oven,toaster,sink,refrigerator,-,book,clock,vase,scissors,teddy bear,"
    "hair drier,toothbrush"
)
_VOC = (
    "aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,diningtable,dog,horse,motorbike,"
    "person,pottedplant,sheep,sofa,train,tvmonitor"
)

CLASS_LISTS = {
    "coco80": dict(enumerate(name for name in _COCO91.split(",") if name != "-")),
    "coco91": {number: name for number, name in enumerate(_COCO91.split(",")) if name != "-"},
    "voc": dict(enumerate(_VOC.split(","))),
    "voc21": dict(enumerate(_VOC.split(","), start=1)),  # SSD's: 0 is the background
}

NETWORK_FITS = ("stretch", "letterbox", "pad")
_MAX_REMEMBERED = 4096  # cached class ids; bounds the memory that free-text labels take
_MAX_CLASS_NUMBER = 10**9  # a larger class id is taken for a name


def class_table(class_names: str | Sequence[str]) -> dict[int, str]:
    """Names by number, from a known list's name, a list of names, or names between commas."""
    if isinstance(class_names, str):
        if class_names and "," not in class_names and class_names.lower() not in CLASS_LISTS:
            raise InputError(
                f"class_names must be {', '.join(CLASS_LISTS)} or a list of names, "
                f"not {class_names!r}"
            )
        class_names = class_names.split(",")
    if len(class_names) == 1 and class_names[0].lower() in CLASS_LISTS:
        return dict(CLASS_LISTS[class_names[0].lower()])
    return {number: name.strip() for number, name in enumerate(class_names) if name.strip()}


@dataclass(frozen=True)
class NetworkInput:
    """The network's input, for a detector that gives boxes in its pixels.

    fit: how the image was put into it: `stretch`, `letterbox` (centred) or `pad` (at the bottom
        and the right).
    """

    size: Camera
    fit: str

    def __post_init__(self) -> None:
        if self.fit not in NETWORK_FITS:
            raise InputError(
                f"with network_size, network_fit must be one of {', '.join(NETWORK_FITS)}, "
                f"not {self.fit!r}"
            )

    def to_image(self, boxes: Floats, camera: Camera) -> Floats:
        """(n, 4) corners in the camera's pixels."""
        across, down = self.size.width / camera.width, self.size.height / camera.height
        if self.fit != "stretch":
            across = down = min(across, down)
        if self.fit == "letterbox":
            left = (self.size.width - across * camera.width) / 2
            top = (self.size.height - down * camera.height) / 2
            boxes = boxes - (left, top, left, top)
        return boxes / (across, down, across, down)


class ClassNames:
    """Turns class ids into names. A number that nothing explains stays a number."""

    def __init__(self, table: Mapping[int, str], known: Collection[str]) -> None:
        """`table` gives names by number; `known` are the classes of the model."""
        self._table = table
        self._known = known
        self._names: dict[bytes, str] = {}
        self._numbers: set[str] = set()
        self._ids_are_bytes = False

    def of(self, message: Message) -> tuple[list[str], ClassNumbers | None]:
        """The name of each detection's class, and a notice if some are only numbers."""
        try:
            names = [self._names[class_id] for class_id in message.class_ids]
        except KeyError:
            self._cache_names(message.class_ids)
            names = [self._names[class_id] for class_id in message.class_ids]
        if not self._numbers or self._numbers.isdisjoint(names):
            return names, None
        notice = None
        for row, name in enumerate(names):
            if name in self._numbers:
                label = message.id_of(row).decode(errors="replace")  # some nodes name it here
                if not self._table and canonical_class(label) in self._known:
                    names[row] = label
                else:
                    notice = ClassNumbers(listed=bool(self._table))
        return names, notice

    def _cache_names(self, class_ids: list[bytes]) -> None:
        # ros_deep_learning sends the number as one raw byte; from then on b"1" means 49.
        raw = any(len(text) == 1 and text < b" " for text in class_ids)
        if len(self._names) > _MAX_REMEMBERED or (raw and not self._ids_are_bytes):
            self._names.clear()
            self._numbers.clear()
        self._ids_are_bytes |= raw
        for text in class_ids:
            name = text.decode(errors="replace")
            if self._ids_are_bytes and len(text) == 1:
                name = str(text[0])
            if (number := _class_number(name)) is not None:
                name = self._table.get(number, name if name in self._known else str(number))
                if name.isdecimal() and name not in self._known:
                    self._numbers.add(name)
            self._names[text] = name


def _class_number(class_id: str) -> int | None:
    """The whole number in `2`, or in `2.0` from a node that prints an entry of a float tensor."""
    try:
        number = float(class_id)
    except ValueError:
        return None
    return int(number) if number.is_integer() and 0 <= number < _MAX_CLASS_NUMBER else None
