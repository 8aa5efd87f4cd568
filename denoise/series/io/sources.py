"""Input files and archive members, and access to their bytes within the size limit."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import IO, cast

from denoise.errors import DenoiseError
from denoise.runtime.files import escape_surrogates
from denoise.series.io.grace import header

MAX_BYTES = 512 * 2**20  # per unpacked file, which is held in memory; a GRACE Level-1A day has about 200 MB
BLOCK_BYTES = 1 << 20  # holds a GRACE header, and fits in the CPU cache
ARCHIVE_NAME = re.compile(r"(?i)\.(tgz|tar|tar\.gz)$")
DAY_MEMBER = re.compile(r"[^.]+\.(txt|asc|dat)(\.gz)?")


@dataclass(frozen=True)
class Source:
    """One recording: a file, gzipped or not, or a member of an archive."""

    path: Path
    member: tarfile.TarInfo | None = None
    instrument: header.Instrument | None = None
    start: float = 0.0  # sort key of GRACE days, in seconds
    is_empty_day: bool = False  # a GRACE file without rows, published when the instrument was off

    @property
    def name(self) -> str:
        """The file name for messages, printable even if it is not UTF-8."""
        return escape_surrogates(PurePath(self.member.name if self.member else self.path.name).name)

    @property
    def unpacked_name(self) -> str:
        return re.sub(r"(?i)\.gz$", "", PurePath(self.member.name if self.member else self.path).name)

    def read_head(self) -> bytes:
        with self.open(any_size=True) as file:
            return file.read(header.HEAD_BYTES)

    def read(self) -> bytes:
        """Return the unpacked content."""
        with self.open() as file:
            if isinstance(file, gzip.GzipFile):
                check_size(self.name, file.seek(MAX_BYTES + 1))  # seeking discards what it decompresses
                file.seek(0)
            return file.read()

    def read_blocks(self) -> Iterator[bytes]:
        """Yield the unpacked content in blocks of whole lines."""
        unpacked = 0
        with self.open() as file:
            while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                check_size(self.name, unpacked := unpacked + len(block))
                yield block

    @contextmanager
    def open(self, any_size: bool = False) -> Iterator[IO[bytes]]:
        """Open the unpacked content. `any_size` skips the size limit, for partial reads."""
        with _translate_errors(self.path), ExitStack() as stack:
            if not any_size:
                check_size(self.name, self.member.size if self.member else self.path.stat().st_size)
            if self.member:
                archive = stack.enter_context(tarfile.open(self.path))
                file = cast(IO[bytes], archive.extractfile(self.member))
            else:
                file = stack.enter_context(self.path.open("rb"))
            if self.name.lower().endswith(".gz"):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
            yield file


def check_size(name: str, size: float) -> None:
    """Raise `DenoiseError` if the unpacked `size` in bytes exceeds the limit."""
    if size > MAX_BYTES:
        raise DenoiseError(
            f"{name} is larger than {MAX_BYTES // 2**20} MB unpacked, the limit for one file. Split it, and "
            "clean the parts with one model through --save-model and --model."
        )


def replace_members(archive: zipfile.ZipFile, members: Mapping[str, bytes]) -> bytes:
    """Return a copy of a zip archive with new contents for the named `members`."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as output:
        for member in archive.infolist():
            content = members.get(member.filename) or archive.read(member)
            output.writestr(zipfile.ZipInfo(member.filename, member.date_time), content, member.compress_type)
    return buffer.getvalue()


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise DenoiseError(f"Cannot unpack {path}: it is corrupt or truncated. Download it again.") from error
    except IsADirectoryError as error:
        raise DenoiseError(f"{path} is a directory. Name the files in it, as in {path / '*.tgz'}.") from error
    except OSError as error:
        remedy = "Check the path" if error.errno else "It may be corrupt or truncated"
        raise DenoiseError(f"Cannot read {path}: {error.strerror or error}. {remedy}.") from error


def find_sources(
    paths: Sequence[Path], product: str | None, satellite: str | None, errors: dict | None = None
) -> list[Source]:
    """Return the sources in `paths`. `product` and `satellite` filter GRACE files, if given.

    If `errors` is given, it maps each unreadable path to its error, unless no path is readable.
    """
    if not paths:
        raise DenoiseError("No input file was given.")

    sources, seen = [], set()
    for path in dict.fromkeys(paths):
        try:
            found = _list_members(path) if ARCHIVE_NAME.search(path.name) else [_inspect_file(path)]
        except DenoiseError as error:
            if errors is None:
                raise
            errors[path] = error
            continue
        seen |= {str(source.instrument) for source in found}
        found = [each for each in found if not each.instrument or each.instrument.matches(product, satellite)]
        products = sorted({source.instrument.product for source in found if source.instrument})
        if len(products) > 1:
            raise DenoiseError(f"{path} holds {' and '.join(products)}. Choose one with --product.")
        sources += found
    if not sources:
        message = f"Nothing matches --product and --satellite. The input holds {', '.join(sorted(seen))}."
        raise next(iter((errors or {}).values()), DenoiseError(message))
    return sources


def _inspect_file(path: Path) -> Source:
    head = Source(path).read_head()
    if not header.is_grace(head):
        return Source(path)
    named = header.parse_instrument(path.name)
    if named and not named.is_accelerometer:
        return Source(path, instrument=named)  # rejected by the reader, unless --product excludes it
    if not header.has_rows(head, path.name):
        return Source(path, instrument=named, is_empty_day=True)
    instrument = header.identify_instrument(head, path.name)
    return Source(path, instrument=instrument, start=header.read_first_time(head, path.name))


def _list_members(path: Path) -> list[Source]:
    sources = []
    with _translate_errors(path), tarfile.open(path) as archive:
        for member in archive:
            name = PurePath(member.name).name
            instrument = header.parse_instrument(name)
            if member.isfile() and instrument and instrument.is_accelerometer and DAY_MEMBER.fullmatch(name):
                check_size(name, member.size)
                source = Source(path, member, instrument, header.parse_start_time(name))
                empty = member.size < header.HEAD_BYTES and not header.has_rows(source.read_head(), name)
                sources.append(replace(source, is_empty_day=empty))
    if not sources:
        raise DenoiseError(
            f"{path} holds no GRACE accelerometer file, such as ACC1A_2023-06-03_C_04.txt. "
            "Unpack it, and name the file to clean."
        )
    return sources
