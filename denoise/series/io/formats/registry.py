"""The registry of supported file formats and object types, and format detection."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from pkgutil import resolve_name
from typing import Any

from denoise.errors import DenoiseError
from denoise.series.io.grace.header import is_grace
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source
from denoise.series.io.table import Contents, ObjectContents

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
MSEED_SIGNATURE = rb"[\d \0]{6}[DRQM][ \0].{12}(\x07.|.\x07)"
SAC_SIGNATURE = rb".{304}([\x06\x07]\0{3}.{32}\x01\0{3}|\0{3}[\x06\x07].{32}\0{3}\x01)"  # NVHDR, IFTYPE
NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
STRAIN_SIGNATURE = re.compile(rb"IGWD\0|# Gravitational wave strain")
UNSUPPORTED_SIGNATURES = {
    rb"PK.{0,4000}\.spreadsheet|\xd0\xcf\x11\xe0": "an .ods or .xls workbook (save it as .xlsx)",
    rb"\x1f\x8b": "gzipped (end its name in .gz)",
    rb"PK\x03\x04|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "a compressed archive (unpack it)",
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*": "an image",
    rb"fLaC|OggS|ID3|\xff[\xfb\xf3\xf2]|FORM|....ftyp": "audio or video (convert it to WAV)",
    rb"TDSm": "a TDMS file",
    rb"0       |\xffBIOSEMI": "an EDF or BDF file",
    rb"SIMPLE  =": "a FITS file",
    rb"SQLite format": "an SQLite database",
    rb"ARROW1|FEA1": "a Feather file (save it as Parquet)",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\d{6}V": "a full SEED volume (extract its miniSEED)",
    rb"\s*<(\?xml|(?i:!doctype|html))": "XML or HTML",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
}


def make_strain_error(name: str) -> DenoiseError:
    return DenoiseError(
        f"{name} holds gravitational-wave strain, which `clean` does not process. Use `denoise scan` to "
        "search it for mergers, and `denoise recover` to reconstruct one."
    )


@dataclass(frozen=True)
class Format:
    name: str
    signature: bytes | Callable[[bytes, str], object]  # a pattern, or a test of the first bytes and suffix
    reader: str  # `module:function` under `denoise.series.io`, imported on first use
    suffixes: tuple[str, ...]  # allowed for the output, in addition to the input's suffix

    def read(self, source: Source, options: ReadOptions) -> Contents:
        try:
            return resolve_name(f"denoise.series.io.{self.reader}")(source, options)
        except DenoiseError:
            raise
        except Exception as error:  # the libraries share no exception type for invalid files
            message = f"Cannot read {source.name} as {self.name} ({error}). It may be corrupt or truncated."
            raise DenoiseError(message) from error


def _is_netcdf(head: bytes, suffix: str) -> bool:
    is_version_4 = head.startswith(b"\x89HDF") and (suffix in NETCDF_SUFFIXES or b"_NCProperties" in head)
    return is_version_4 or head.startswith((b"CDF\1", b"CDF\2", b"CDF\5"))


def _identify_unsupported(head: bytes) -> str:
    return next((kind for key, kind in UNSUPPORTED_SIGNATURES.items() if re.match(key, head, re.DOTALL)), "")


def _is_text(head: bytes, suffix: str) -> bool:
    """Tolerate the few control characters that serial line noise or a fixed-width export leaves."""
    start = head[:4096].replace(b"\0", b"")  # UTF-16 has a NUL byte in each ASCII character
    is_declared = suffix in TEXT_SUFFIXES and not head.startswith((b"%PDF", b"<"))
    is_printable = len(re.findall(rb"[\x01-\x08\x0e-\x1a]", start)) <= 0.02 * len(start)
    return is_printable and (is_declared or not _identify_unsupported(head))


GRACE = Format("GRACE", lambda head, suffix: is_grace(head), "grace.reader:read_grace", TEXT_SUFFIXES)
FORMATS = (
    Format("npy", rb"\x93NUMPY", "formats.numpy_files:read_npy", (*TEXT_SUFFIXES, ".npy")),
    Format("npz", rb"PK\x03\x04.{26,300}?\.npy", "formats.numpy_files:read_npz", (".npz",)),
    Format("xlsx", rb"PK\x03\x04.*?(xl/|\[Content_Types)", "formats.excel:read_excel", (".xlsx",)),
    Format("Parquet", rb"PAR1", "formats.parquet:read_parquet", (".parquet", ".pq")),
    Format("NetCDF", _is_netcdf, "formats.netcdf:read_netcdf", NETCDF_SUFFIXES),
    Format("HDF5", rb"(.{512})?\x89HDF\r\n", "formats.hdf5:read_hdf5", (".h5", ".hdf5", ".hdf")),
    Format("MAT", rb"MATLAB 5\.0 MAT", "formats.matlab:read_mat", (".mat",)),
    Format("WAV", rb"(RIF[FX]|RF64)....WAVE", "formats.wav:read_wav", (".wav",)),
    Format("miniSEED", MSEED_SIGNATURE, "formats.seismic:read_mseed", (".mseed", ".miniseed", ".ms", ".msd")),
    Format("SAC", SAC_SIGNATURE, "formats.seismic:read_sac", (".sac",)),
    Format("SLIST", rb"TIMESERIES [^\n]*SLIST", "formats.seismic:read_slist", (".slist", ".ascii", ".txt")),
    Format("TSPAIR", rb"TIMESERIES .*?TSPAIR", "formats.seismic:read_tspair", (".tspair", ".ascii", ".txt")),
    Format("MAT 4", lambda head, suffix: suffix == ".mat" and 0 in head[:4], "formats.matlab:read_mat4", ()),
    GRACE,
    Format("a text table", _is_text, "formats.text:read_text", TEXT_SUFFIXES),
)
OBJECTS = {
    "pandas.DataFrame": "objects:read_frame",
    "pandas.Series": "objects:read_series",
    "xarray.Dataset": "objects:read_dataset",
    "xarray.DataArray": "objects:read_data_array",
    "obspy.Stream": "seismic:read_stream",
    "obspy.Trace": "seismic:read_trace",
    "gwpy.TimeSeries": "objects:read_gwpy",
    "pycbc.TimeSeries": "objects:read_pycbc",
}


def detect_format(source: Source) -> Format:
    """Detect the format of `source` from its content."""
    if source.instrument or source.is_empty_day:
        return GRACE
    head, suffix = source.read_head(), PurePath(source.unpacked_name).suffix.lower()
    if STRAIN_SIGNATURE.match(head):
        raise make_strain_error(source.name)
    for candidate in FORMATS:
        test = candidate.signature
        if test(head, suffix) if callable(test) else re.match(test, head, re.DOTALL):
            return candidate
    kind = _identify_unsupported(head) or "a binary file of an unknown kind"
    names = ", ".join(each.name for each in FORMATS[:-1])
    raise DenoiseError(f"{source.name} seems to be {kind}. `clean` reads {names}, and text tables.")


def open_object(data: Any, name: str, options: ReadOptions) -> ObjectContents:
    """Read an in-memory object. Its type is matched by name, so that no other library is imported."""
    kinds = (f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(data).__mro__)
    reader = next((OBJECTS[kind] for kind in kinds if kind in OBJECTS), "numpy_files:read_array")
    return resolve_name(f"{__package__}.{reader}")(data, name, options)
