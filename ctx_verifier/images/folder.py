"""Which file of a folder is a frame's image. In doubt it has none, rather than another frame's."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath

from ctx_verifier.errors import InputError
from ctx_verifier.frames import Camera
from ctx_verifier.images.files import ImageFiles, image_size
from ctx_verifier.recordings import Recording

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")

Paths = Sequence[Path | None]  # For each frame of a recording.

_log = logging.getLogger(__name__)


class ImageFolder:
    """Images named for their frames, in a subfolder for each sequence or in the folder itself.

    needed: the user has asked for them, so OpenCV must be there.
    """

    def __init__(self, root: Path, *, needed: bool = True) -> None:
        if needed:
            import cv2  # noqa: F401  Now, as it would be missed only in the middle of the work.

        if not root.is_dir():
            raise InputError(f"{root}: no such folder of images")
        self.root = root
        self._listings: dict[Path, dict[int | str, list[Path]]] = {}
        self._subfolders: dict[tuple[str, ...], Path] = {}

    def of_sequence(self, name: str, frames: Collection[int], alone: bool) -> dict[int, Path]:
        """Every image of a sequence, by its frame's number.

        Sequences reuse those numbers, so only one that is read `alone` can do without a folder of
        its name.
        """
        folder, named = self.root / name, self.root.absolute().name
        if not folder.is_dir():
            numbered = (name + named).isdecimal()
            if _key(named) != _key(name):
                if not alone:
                    return {}
                if numbered or self._listing(self.root.absolute().parent / name):
                    raise InputError(f"{self.root}: is named for a sequence other than {name}")
            folder = self.root
        return self.numbered(name, frames, folder)

    def numbered(
        self, name: str, frames: Collection[int], folder: Path | None = None
    ) -> dict[int, Path]:
        """The images of the root, or of a folder, that is known to be this sequence's."""
        folder = folder or self.root
        listed = self._listing(folder).items()
        files = {key: paths[0] for key, paths in listed if isinstance(key, int)}
        if files and frames:
            first, last = min(files), max(files)
            late = (first, min(frames)) == (1, 0) and max(frames) < last == len(files)
            early = (first, min(frames)) == (0, 1) and max(frames) == last + 1 == len(files)
            if late or early:
                raise InputError(
                    f"{folder}: the images count from {first} and the frames of {name} from "
                    f"{min(frames)}; give each image its frame's number"
                )
        return files

    def of_stills(self, names: Sequence[str | None]) -> Paths:
        """The file of each name, which may lack its suffix, and may have a folder."""
        found = [None if name is None else self._find(name) for name in names]
        # Such as left/1.jpg and right/1.jpg, in a folder that holds the files of one of them.
        claims = Counter(path for path, _ in set(zip(found, names, strict=True)))
        return [path if claims[path] == 1 else None for path in found]

    def _find(self, text: str) -> Path | None:
        name = PureWindowsPath(text)  # It takes both kinds of slash.
        has_suffix = name.suffix.lower() in IMAGE_SUFFIXES
        folder = self._subfolder(name.parts[bool(name.anchor) : -1])
        files = self._listing(folder).get(_key(name.stem if has_suffix else name.name), [])
        exact = [file for file in files if name.name in (file.name, file.stem)]
        return next(iter(exact or files), None)

    def _subfolder(self, parts: tuple[str, ...]) -> Path:
        """The longest end of a path that exists in the root, which may itself be part of it."""
        if parts not in self._subfolders:
            ends = (parts[start:] for start in range(len(parts)))
            inside = (self.root.joinpath(*end) for end in ends if ".." not in end)
            self._subfolders[parts] = next(filter(Path.is_dir, inside), self.root)
        return self._subfolders[parts]

    def _listing(self, folder: Path) -> dict[int | str, list[Path]]:
        if folder not in self._listings:
            files = self._listings[folder] = {}
            for file in sorted(folder.iterdir(), key=str) if folder.is_dir() else ():
                if file.suffix.lower() in IMAGE_SUFFIXES:
                    files.setdefault(_key(file.stem), []).append(file)
        return self._listings[folder]

    def attach_to_sequences(
        self, recordings: Sequence[Recording], *, one_camera: bool = False
    ) -> list[Recording]:
        """As `attach_images`, for recordings whose frames are named by number."""
        paths = []
        for recording in recordings:
            numbers = [int(name) for name in recording.frame_names or ()]
            files = self.of_sequence(recording.name, numbers, alone=len(recordings) == 1)
            paths.append([files.get(number) for number in numbers])
        return attach_images(self.root, recordings, paths, one_camera=one_camera)


def attach_images(
    root: Path, recordings: Sequence[Recording], paths: Sequence[Paths], *, one_camera: bool = False
) -> list[Recording]:
    """The recordings with their images. A frame that has no camera gets its image's size.

    root: where they were looked for.
    one_camera: the frames' cameras are only assumed. Each is replaced, and a frame with no
        image gets the size of the one before.
    """
    attached, wanted, lacking = [], 0, []
    for recording, files in zip(recordings, paths, strict=True):
        with_images, readable = _with_files(recording, files, one_camera)
        attached.append(with_images)
        for index, frame in enumerate(recording.frames):
            if len(frame.detections):
                wanted += 1
                if readable[index] is None:
                    name = (recording.frame_names or range(index + 1))[index]
                    lacking.append(f"frame {name} of {recording.name}")
    if lacking and len(lacking) == wanted:
        raise InputError(
            f"{root}: has no readable image of any frame, such as {lacking[0]}; images "
            "are named for their frames, and several sequences need a subfolder each"
        )
    if lacking:
        _log.warning(
            "%s: %d of %d frames with boxes have no readable image, such as %s",
            *(root, len(lacking), wanted, lacking[0]),
        )
    if find_spec("cv2") is None:  # Images that a data set brings along must not stop the work.
        _log.warning("%s: without OpenCV, the images give only their size", root)
        return [replace(recording, images=None) for recording in attached]
    return attached


def _with_files(recording: Recording, paths: Paths, one_camera: bool) -> tuple[Recording, Paths]:
    """The recording with its images and their sizes, and the paths that could be read."""
    sizes = [None if path is None else image_size(path) for path in paths]
    frames, as_stored, last = [], set(), next(filter(None, sizes), None)
    for index, (frame, path, size) in enumerate(zip(recording.frames, paths, sizes, strict=True)):
        last = size or last
        camera = (last or frame.camera) if one_camera else (frame.camera or size)
        frames.append(frame if camera == frame.camera else replace(frame, camera=camera))
        # A stated size shows when the boxes were found without regard to an EXIF rotation.
        turned = size and camera != size and camera == Camera(size.height, size.width)
        if path and turned and image_size(path, upright=False) == camera:
            as_stored.add(index)
    readable = [path if size else None for path, size in zip(paths, sizes, strict=True)]
    images = ImageFiles(readable, frozenset(as_stored)) if any(readable) else None
    return replace(recording, frames=frames, images=images), readable


def _key(stem: str) -> int | str:
    """Frame 3 is in the file 000003.png."""
    return int(stem) if stem.isdecimal() else stem
