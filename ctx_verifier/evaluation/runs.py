"""Running a verifier over whole recordings."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tqdm import tqdm

from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict
from ctx_verifier.verifier import Verifier


def verify_recordings(
    verifier: Verifier, recordings: Sequence[Recording], *, progress: bool = False
) -> list[list[Verdict]]:
    """The verdict on each frame. Every recording starts with no history."""
    verdicts: list[list[Verdict]] = []
    total = sum(len(recording.frames) for recording in recordings)
    with tqdm(
        desc="verifying", total=total, unit="frame", leave=False, disable=not progress
    ) as bar:
        for recording in recordings:
            verifier.reset()
            verdicts.append([])
            for frame in recording.frames:
                verdicts[-1].append(verifier.verify(frame))
                bar.update()
    return verdicts


def count_notices(verdicts: Iterable[Iterable[Verdict]]) -> Counter[str]:
    """The number of frames in which each notice came up."""
    return Counter(notice for run in verdicts for verdict in run for notice in verdict.notices)
