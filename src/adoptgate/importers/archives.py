"""Inspect AI's `.eval` files: zip archives with a header, and a JSON member for each sample."""

import json
import re
import sys
import zlib
from lzma import LZMAError
from pathlib import Path

from adoptgate.errors import Invalid, Place
from adoptgate.importers import inspect_ai
from adoptgate.importers.answers import Run

# The members are compressed with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MOST_MEMBER_BYTES = 200_000_000
MOST_UNPACKED_BYTES = 2_000_000_000
_SAMPLE = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)
_HEADERS = ("header.json", "_journal/start.json")  # a run that never finished has only the second


def read(path: Path) -> Run:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, Place(str(path)))
    except (zipfile.BadZipFile, ZstdError, zlib.error, LZMAError, EOFError, RuntimeError) as error:
        raise Invalid(
            f"The archive cannot be unpacked: {error}.",
            "Copy the whole log again, or convert it with `inspect log convert --to json`.",
            Place(str(path)),
        ) from error


def _read(archive: zipfile.ZipFile, place: Place) -> Run:
    # A sample that was retried is written again under its name, and the last one counts.
    members = {member.filename: member for member in archive.infolist()}
    header = next((members[name] for name in _HEADERS if name in members), None)
    if header is None:
        raise Invalid("This archive is no Inspect AI log.", "Unpack it, and name its files.", place)
    samples = [member for name, member in members.items() if _SAMPLE.fullmatch(name)]
    sizes = [member.file_size for member in (header, *samples)]
    if max(sizes) > MOST_MEMBER_BYTES or sum(sizes) > MOST_UNPACKED_BYTES:
        raise Invalid(
            f"This log unpacks to over {MOST_UNPACKED_BYTES:,} bytes, or to over "
            f"{MOST_MEMBER_BYTES:,} for one sample.",
            "Import a log of fewer samples.",
            place,
        )

    def parsed(member: zipfile.ZipInfo) -> object:
        with archive.open(member) as content:
            return json.loads(content.read(member.file_size))  # no more than it claims to hold

    return inspect_ai.read(parsed(header), map(parsed, samples))
