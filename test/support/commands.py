"""Running `ctx-verifier` in this process, on a generated street."""

from ctx_verifier.cli.main import main
from support.kitti_files import write_recording
from support.street import street_recording


def write_streets(root, seeds=(0, 1), frames=40):
    """The folders of detections and of labels, with one sequence for each seed."""
    for seed in seeds:
        files = (root / folder / f"{seed:04d}.txt" for folder in ("found", "labels"))
        write_recording(street_recording(seed, frames), *files)
    return root / "found", root / "labels"


def succeed(capsys, *words):
    """What a command that must work prints, as `.out` and `.err`."""
    status, printed = main(list(map(str, words))), capsys.readouterr()
    assert status == 0, printed.err
    return printed


def refuse(capsys, *words):
    """The one line with which a command must fail."""
    try:
        status = main(list(map(str, words)))
    except SystemExit as stop:
        status = stop.code
    printed = capsys.readouterr()
    assert status != 0
    assert printed.out == ""
    [line] = printed.err.splitlines()
    return line


def snapshot(root):
    """Every file's bytes, and every folder, under a folder."""
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}
