"""100,000 frames through the node, with loops, bursts and bad frames. Exits 1 on any failure."""

import random
import sys
import time
from collections import deque

import numpy as np
from node_rig import FPS, VERIFIER, Client, crowd, megabytes, parser_for, private_node, started

from ctx_verifier import Detections
from ctx_verifier.demo.street_detector import detected_street
from ctx_verifier.messages import cdr
from ctx_verifier.screening import MAX_BOXES

BAD_SHARE, BURST_SHARE, BURST = 0.03, 0.002, 200
MAX_GROWTH = 1.05
CAMERA = "camera_left"  # as long as a tag


def tagged(detections, stamp_ns, tag):
    """A message whose array has the tag for its frame_id, while its boxes keep their camera's."""
    return cdr.encode(detections, stamp_ns, CAMERA).replace(CAMERA.encode(), tag.encode(), 1)


def bad_message(frame, stamp_ns, tag, chance):
    """One of the things that a detector should never send."""
    boxes, scores, classes = frame.boxes, frame.scores, frame.classes
    many = np.arange(MAX_BOXES + 1) % len(frame)
    bad = chance.choice(
        [
            Detections([], [], []),
            Detections(boxes * np.nan, scores, classes),
            Detections(boxes, scores * np.inf, classes),
            Detections(boxes[:, [2, 3, 0, 1]], scores, classes),
            Detections(boxes, scores * 100, classes),
            Detections(boxes, scores, [f"class {chance.random()}" for _ in classes]),
            frame.select(many),
            frame,
        ]
    )
    data = tagged(bad, chance.choice([stamp_ns, 0, stamp_ns + 10**15]), tag)
    return data[: chance.randrange(32, len(data), 4)] if bad is frame else data


def messages(frames, count, chance):
    """The recording in a loop. Each tag is the message's number."""
    for number in range(count):
        position = number % len(frames)
        frame, stamp_ns, tag = frames[position], round(position * 1e9 / FPS), f"{number:011}"
        if len(frame) and chance.random() < BAD_SHARE:
            yield bad_message(frame, stamp_ns, tag, chance)
        else:
            yield tagged(frame, stamp_ns, tag)


def soak(client, process, frames, count):
    """How many were answered in order and how many were changed, and the memory in MB over time."""
    chance = random.Random(0)
    waiting, memory = deque(), []
    answered = changed = burst = 0
    for number, data in enumerate(messages(frames, count, chance), start=1):
        client.publisher.publish(data)
        waiting.append(data)
        burst = burst - 1 if burst else BURST * (chance.random() < BURST_SHARE)
        while waiting and (not burst or number == count):
            sent, answer = waiting.popleft(), client.receive()
            if answer is None or answer[4:27] != sent[4:27]:  # the stamp and the frame_id
                return answered, changed, memory
            answered += 1
            changed += answer[: len(sent)] != sent
        if number % (count // 10) == 0:
            memory.append(megabytes(process))
    return answered, changed, memory


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--generated", action="store_true", help="a generated street, not MOT17")
    args = parser.parse_args()
    if args.generated:
        frames = [frame.detections for frame in detected_street().frames]
    else:
        frames = crowd(args.data)
    with private_node() as node, started(VERIFIER, "/soak") as process:
        client = Client(node, "/soak")
        client.connect()
        time.sleep(0.5)
        start = time.monotonic()
        answered, changed, memory = soak(client, process, frames, args.frames)
        seconds, extra = time.monotonic() - start, client.receive(0.3)
    print(f"{answered} of {args.frames} answered in order in {seconds:.0f} s; {changed} changed")
    print("MB after each tenth:", *(f"{size:.0f}" for size in memory))
    failures = {
        "a message was not answered in order": answered < args.frames,
        "a message was answered twice": extra is not None,
        "most messages passed unjudged": changed < answered / 2,
        "the node did not exit cleanly": process.returncode != 0,
        "memory grew in the second half": len(memory) > 5 and memory[-1] > MAX_GROWTH * memory[4],
    }
    return "; ".join(failure for failure, failed in failures.items() if failed) or 0


if __name__ == "__main__":
    sys.exit(main())
