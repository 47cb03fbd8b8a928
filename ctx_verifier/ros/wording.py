"""Notices in the node's words: the advice names its parameters and topics."""

from ctx_verifier import notices


def word(notice: notices.Notice) -> str:
    """The sentence for the log and the diagnostics."""
    return notice.worded(_advice(notice))


def _advice(notice: notices.Notice) -> str | None:
    match notice:
        case notices.ConstantScores():
            return "use a detector with real scores, or set prune and rescore to false"
        case notices.WrongScale(likely=likely):
            return f"set score_scale to {' or '.join(likely)}"
        case notices.FractionalBoxes():
            return "set network_size to [1, 1] and network_fit to stretch"
        case notices.BoxesOutside():
            return (
                "check image_size and the detector's box centres, "
                "or set network_size and network_fit"
            )
        case notices.BoxesOnLeft():
            return "if they are in network pixels, set network_size and network_fit"
        case notices.OtherCamera() | notices.MissingInput(input="camera"):
            return "check image_size"
        case notices.UnmappedBoxes():
            return "set image_size, or connect camera_info"
        case notices.ClassNumbers(listed=True):
            return "check class_names"
        case notices.ClassNumbers():
            return "set class_names (coco80, coco91, voc or a list), or publish label_info"
    return None
