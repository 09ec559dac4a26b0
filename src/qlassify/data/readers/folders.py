"""Which images a folder holds, and the class of each."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from qlassify._utils.errors import InputError, listing
from qlassify.data.identifiers import FEWEST_GROUPS, link_ids
from qlassify.data.readers.images import SUFFIXES, ImageFiles, is_flat
from qlassify.data.text import as_text, where

_UNREAD = {".heic", ".heif", ".avif", ".jp2", ".dcm", ".czi", ".nd2", ".lif", ".raw", ".svg"}
_FEWEST_IN_A_CLASS = 3  # sub-folders; fewer are kinds of the class, or left from unpacking
_SIDE = re.compile(r"(?i)(train|test|val)(ing|id|idation)?")
_MASK_FOLDER = re.compile(r"(?i)masks?|segmentations?|gt|ground[ _-]?truth|annotations?")
_MASK_ENDING = re.compile(r"(?i)[ _.-](mask|seg|segmentation|gt|label)([ _-]?\d+)?$")


def image_files(folder: Path) -> list[Path]:
    """The images below a folder, in order, without hidden files and the litter of file managers."""
    found, visited = [], set()

    def walk(place: Path) -> None:
        visited.add(place.resolve())
        for path in sorted(place.iterdir()):
            if path.name.startswith((".", "__MACOSX", "@eaDir")):
                continue
            if path.is_dir() and path.resolve() not in visited:
                walk(path)
            elif path.suffix.lower() in SUFFIXES:
                found.append(path)
            elif path.suffix.lower() in _UNREAD:
                raise InputError(
                    f"{path} is in a format that cannot be read; convert it to PNG or TIFF."
                )

    walk(folder)
    if not found:
        raise InputError(f"The folder {folder} holds no TIFF, PNG or JPEG images.")
    return found


def class_folders(folder: Path, names: list[str]) -> pd.DataFrame:
    """Each file's `class`, its path `below` that, and its `split` if train/ and test/ lie above."""
    paths = [name.split("/") for name in names]
    split = any(_SIDE.fullmatch(parts[0]) and len(parts) > 2 for parts in paths)
    if split and (extra := [parts[0] for parts in paths if not _SIDE.fullmatch(parts[0])]):
        raise InputError(
            f"{folder} is split for training and testing, so {extra[0]} cannot lie beside those; "
            f"move it out."
        )
    for name, parts in zip(names, paths, strict=True):
        if len(parts) < 2 + split:
            raise InputError(
                f"{folder / name} is in no class; put each class in a sub-folder of its own, or "
                "give --labels-from."
            )
    found = pd.DataFrame({"class": [parts[split] for parts in paths]}, dtype=object)
    found["below"] = [PurePosixPath(*parts[split + 1 :]) for parts in paths]
    return found.assign(split=[parts[0] for parts in paths]) if split else found


def related_files(about: pd.DataFrame, notes: list[str]) -> pd.Series | None:
    """Groups for the files of `class_folders`: those of a sub-folder, or 01.jpg with 01.png."""
    levels = pd.DataFrame([path.parent.parts for path in about["below"]], dtype=object)
    in_every_class = levels.groupby(about["class"]).nunique().min() >= _FEWEST_IN_A_CLASS
    many = levels.loc[:, in_every_class & levels.nunique().between(FEWEST_GROUPS, len(levels) - 1)]
    if (groups := link_ids(many, about["class"])[0]) is not None:
        notes.append(
            f"Images that share a sub-folder, such as {groups[0]!r}, stay together, in "
            f"{len(set(groups)):,} groups. --groups none turns this off."
        )
        return pd.Series(groups, dtype=object)
    above = about.get("split", "") + "/" + about["class"] + "/"
    stems = above + [str(path.with_suffix("")) for path in about["below"]]
    return None if stems.is_unique else stems


def find_masks(folder: Path, names: list[str], notes: list[str]) -> np.ndarray:
    """Which files are the masks of others: 01_mask.png, masks/01.png, or a flat 01.png by 01.jpg."""
    paths = [PurePosixPath(name) for name in names]
    namesakes, neighbours = defaultdict(list), defaultdict(set)
    for i, path in enumerate(paths):
        namesakes[path.parent, path.stem].append(i)
        neighbours[path.parent.parent, path.stem].add(path.parent.name)
    masks, twins = np.zeros(len(names), bool), list[str]()
    for i, path in enumerate(paths):
        stem, in_class = _MASK_ENDING.sub("", path.stem), path.parent.parent
        masks[i] = stem != path.stem and (path.parent, stem) in namesakes
        # A class may itself be called mask, so only a folder within a class counts.
        if in_class.name and not _SIDE.fullmatch(in_class.name):
            beside = neighbours.get((in_class, stem), set()) - {path.parent.name}
            masks[i] |= bool(_MASK_FOLDER.fullmatch(path.parent.name)) and (
                bool(beside) or (in_class, stem) in namesakes
            )
    for same in (found for found in namesakes.values() if len(found) > 1):
        ImageFiles.checked(folder / names[i] for i in same)
        flat = [is_flat(folder / names[i]) for i in same]
        if any(flat) and not all(flat):
            masks[same] |= flat
        elif not masks[same].any():
            twins.append(" and ".join(names[i] for i in same))
    if masks.any():
        notes.append(
            f"{masks.sum():,} files are masks of other images and are left out: "
            f"{listing(np.compress(masks, names).tolist(), 3)}."
        )
    if twins:
        notes.append(
            f"{len(twins):,} names belong to several files, such as {twins[0]}. All are used."
        )
    return masks


def match_files(table: pd.DataFrame, names: list[str], notes: list[str]) -> tuple[int, np.ndarray]:
    """The column that names the images, and for each row its file's position, or -1."""
    spellings: dict[str, set[int]] = defaultdict(set)
    for i, name in enumerate(names):
        path = PurePosixPath(name.casefold())
        for spelling in (
            path,
            path.with_suffix(""),
            path.name,
            path.stem,
            path.stem.lstrip("0") or 0,
        ):
            spellings[str(spelling)].add(i)

    def files(cell: str) -> set[int]:
        parts = cell.casefold().replace("\\", "/").split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((spellings[ending] for ending in endings if ending in spellings), set())

    matches = [[files(cell) for cell in as_text(column)] for _, column in table.items()]
    # A saved index may match 1.png, 2.png, ... as well as the true column does.
    scores = [
        (len(set().union(*found)), bool(re.search(r"(?i)file|im(a?g)|path|name|id$", name)), j)
        for j, (name, found) in enumerate(zip(table.columns, matches, strict=True))
    ]
    matched, _, at = max(scores, key=lambda score: score[:2])
    if not matched:
        raise InputError(f"No column of the labels names an image, such as {names[0]}.")
    for row, found in enumerate(matches[at]):
        if len(found) > 1:
            raise InputError(
                f"{table.iloc[row, at]!r} in {where(table.iloc[:, at], row)} could be any of "
                f"{listing(names[i] for i in sorted(found))}; write the whole path."
            )
    positions = np.array([min(found, default=-1) for found in matches[at]], int)
    if (lost := positions < 0).any():
        notes.append(
            f"{lost.sum():,} rows of labels name no image, the first in "
            f"{where(table.iloc[:, at], int(lost.argmax()))}."
        )
    if len(extra := np.setdiff1d(np.arange(len(names)), positions)):
        notes.append(
            f"{len(extra):,} images have no label and are left out, such as {names[extra[0]]}."
        )
    return at, positions
