"""Saved fits: a netCDF file of arrays, with a JSON description and a checksum. It holds no code."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from causalzoo.formats.atomic import atomic_path
from causalzoo.formats.paths import FilePath, checked_extension, reading
from causalzoo.scm.errors import DataError

FORMAT_VERSION = 2
EXTENSION = ".nc"
POSTERIOR = "posterior"  # the group whose arrays start with (chain, draw), as ArviZ expects
_OF_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError)

Groups = Mapping[str, Mapping[str, np.ndarray]]


def write_fit(
    path: FilePath, description: Mapping[str, Any], groups: Groups, attributes: Mapping[str, str]
) -> None:
    """`attributes` describe the posterior to other readers."""
    import h5netcdf

    checked_extension(path, (EXTENSION,), "save a fit as")
    groups = {
        group: {name: np.asarray(own, "<f8") for name, own in arrays.items()}
        for group, arrays in groups.items()
    }
    keys = {group: _keys(arrays) for group, arrays in groups.items()}
    text = json.dumps({"description": description, "arrays": keys})
    # HDF5 crashes the process when a write fails, so it writes to memory, and Python to the disk.
    with h5netcdf.File(memory := io.BytesIO(), "w") as file:
        file.attrs.update(
            format="causalzoo fit", format_version=FORMAT_VERSION, checksum=_checksum(text, groups)
        )
        file.dimensions["characters"] = len(text)
        file.create_variable("description", ("characters",), data=np.frombuffer(text.encode(), np.uint8))
        for group, arrays in groups.items():
            holder = file.create_group(group)
            holder.attrs.update(attributes if group == POSTERIOR else {})
            for name, array in arrays.items():
                shared = ["chain", "draw"] * (group == POSTERIOR)
                axes = [*shared, *(f"axis{i}_of_{size}" for i, size in enumerate(array.shape[len(shared) :]))]
                for axis, size in zip(axes, array.shape, strict=True):
                    if axis not in holder.dimensions:
                        holder.dimensions[axis] = size
                        if axis in shared:
                            holder.create_variable(axis, (axis,), data=np.arange(size))
                holder.create_variable(keys[group][name], tuple(axes), data=array)
    with atomic_path(path) as scratch:
        scratch.write_bytes(memory.getvalue())


def read_fit(path: FilePath) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    import h5py

    with reading(path) as found, found.open("rb") as stream:
        try:
            with h5py.File(stream, "r") as file:
                _check_version(path, file.attrs)
                room = found.stat().st_size
                text = _array(file["description"], room).tobytes().decode()
                content = json.loads(text)
                groups = {
                    group: {name: _array(file[group][key], room) for name, key in keys.items()}
                    for group, keys in content["arrays"].items()
                }
                if file.attrs["checksum"] == _checksum(text, groups):
                    return content["description"], groups
            cause = "its checksum does not match"
        except _OF_DAMAGE as error:
            cause = str(error).partition("\n")[0]
    raise DataError(f"{path} is damaged, or is no saved fit ({cause}). Copy it again, or repeat the fit.")


def _check_version(path: FilePath, attributes: Any) -> None:
    if attributes.get("format") != "causalzoo fit":
        raise DataError(f"{path} is a netCDF file, but no fit that causalzoo saved. Pass what `save` wrote.")
    version = np.asarray(attributes["format_version"]).item()
    if version not in range(1, FORMAT_VERSION + 1):
        raise DataError(
            f"{path} has format version {version}, and this causalzoo reads up to {FORMAT_VERSION}. "
            "Upgrade causalzoo, or repeat the fit."
        )


def _array(stored: Any, room: int) -> np.ndarray:
    # Nothing is compressed, so a larger array than the file is no array of ours.
    if stored.dtype.kind not in "fu" or stored.nbytes > room or stored.external or stored.is_virtual:
        raise ValueError(f"the array {stored.name} is malformed")
    return np.asarray(stored[()])


def _keys(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    """A netCDF name for each array: its own, as far as netCDF and the axes' names allow."""
    keys, taken = {}, set[str]()
    for name in arrays:
        key = re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$", "_", name[:60])
        while key in taken or re.fullmatch(r"chain|draw|axis\d+_of_\d+|", key):
            key += "_"
        keys[name] = key
        taken.add(key)
    return keys


def _checksum(text: str, groups: Groups) -> str:
    digest = hashlib.sha256(text.encode())
    for arrays in groups.values():
        for array in arrays.values():
            digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()
