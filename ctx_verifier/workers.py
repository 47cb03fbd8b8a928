"""Independent steps of a long job, in parallel and behind a progress bar."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tqdm import tqdm


class Workers(NamedTuple):
    """jobs: the processes to use; -1 is one for each core."""

    jobs: int = -1
    progress: bool = False

    def map(self, title: str, step: Callable[..., Any], calls: Iterable[Any]) -> list[Any]:
        """The result of `step(*call)` for each call, in order."""
        # Imported here, as a short job runs without it.
        from joblib import Parallel, delayed

        bar = tqdm(list(calls), title, leave=False, disable=not self.progress)
        parallel = Parallel(self.jobs, pre_dispatch="2*n_jobs", batch_size=1)
        return list(parallel(delayed(_on_one_core)(step, *call) for call in bar))


ONE_WORKER = Workers(jobs=1)


def _on_one_core(step: Callable[..., Any], *arguments: Any) -> Any:
    from threadpoolctl import threadpool_limits

    # Sums then add up in the same order, however many jobs there are.
    with threadpool_limits(1):
        return step(*arguments)
