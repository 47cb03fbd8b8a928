"""What the class numbers of the usual data sets mean."""

from collections.abc import Sequence

from ctx_verifier.errors import InputError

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
