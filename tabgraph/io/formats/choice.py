"""Telling a file's format, and opening each file of a table as a part of it."""

import logging
import os
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from tabgraph.config.read import ReadSettings
from tabgraph.data.names import check_width, listed
from tabgraph.data.schema import Schema
from tabgraph.data.values.survey import batches
from tabgraph.errors import InputError
from tabgraph.io.files import DELTA_LOG, find_files, open_bytes, reading, suffix_of
from tabgraph.io.formats import typed
from tabgraph.io.formats.delimited import open_delimited
from tabgraph.io.formats.part import Batch, Part
from tabgraph.io.formats.sheet import open_sheet
from tabgraph.io.frames import with_bytes_as_text

# A binary format is known by its first bytes under any name.
_SIGNATURES: dict[bytes | tuple[bytes, ...], str] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"PK\x03\x04": "sheet",
    b"\xd0\xcf\x11\xe0": "sheet",
    b"$FL": "SPSS",
    b"<stata_dta>": "Stata",
    b"SQLite format": "SQLite",
    b"%PDF": "PDF",
    b"ORC\n": "ORC",
    b"Obj\x01": "Avro",
    b"\x89HDF": "HDF5",
    b"\x93NUMPY": "NumPy",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<table"): "HTML",
    b"<?xml": "XML",
}
_SUFFIXES = {
    suffix: format_
    for format_, suffixes in {
        # A true workbook is known by its first bytes, and exports of text often take its name.
        "text": ".csv .tsv .tab .txt .dat .data .xls .xlsx",
        "json": ".json .jsonl .ndjson",
        "parquet": ".parquet .pq",
        "arrow": ".arrow .feather .ipc",
        "arff": ".arff",
        "Stata": ".dta",
        "SAS": ".sas7bdat .xpt",
        "R": ".rds .rda .rdata",
        "ORC": ".orc",
        "MATLAB": ".mat",
        "Access": ".mdb .accdb",
        "pickle": ".pkl .pickle",
    }.items()
    for suffix in suffixes.split()
}
_GRIDS = {"text": open_delimited, "sheet": open_sheet}
_SCANS = {
    "parquet": typed.scan_parquet,
    "arrow": typed.scan_arrow,
    "delta": typed.scan_delta,
    "json": typed.scan_json,
    "arff": typed.scan_arff,
}
logger = logging.getLogger(__name__)


class _Disk(LocalFileSystem):
    def info(self, path: Any, **options: Any) -> Any:
        """Follow links in a listing too, as fsspec does for a path that is given as text."""
        return super().info(os.fspath(path), **options)


def local_files(path: str | Path) -> tuple[Path, list[Path]]:
    """The folder that a file, a folder or a glob starts from, and its files, sorted."""
    absolute = Path(path).expanduser().absolute()
    root, files = find_files(_Disk(), absolute.as_posix())
    if not files:
        problem = "has no table in it" if absolute.is_dir() else "is no file or folder"
        raise InputError(f"{str(path)!r} {problem}.")
    shown = Path if Path(path).expanduser().is_absolute() else lambda p: Path(os.path.relpath(p))
    return shown(root or "/"), sorted(map(shown, files))


def table_formats(root: Path, files: list[Path]) -> dict[Path, str]:
    """The format of each file that is a part of the table."""
    if any(file.parent == root / DELTA_LOG for file in files) and len(files) > 1:
        return {root: "delta"}
    formats = {file: format_ for file in files if (format_ := _format(file)) != "empty"}
    if not formats:
        raise InputError(f"{str(files[0])!r}: It is empty.")
    known = {file: format_ for file, format_ in formats.items() if format_ in _GRIDS | _SCANS}
    if known and (others := [str(file) for file in formats if file not in known]):
        logger.warning("Left out, as no part of the table: %s.", listed(others, 3, longest=None))
    return known or {file: format_ or "text" for file, format_ in formats.items()}


def open_part(file: Path, format_: str, settings: ReadSettings, schema: Schema | None) -> Part:
    if format_ not in _GRIDS | _SCANS:
        advice = (
            "Name it as sqlite:///FILE, with a query"
            if format_ == "SQLite"
            else "Save it as Parquet or CSV"
        )
        raise InputError(f"{str(file)!r} is in the {format_} format, which is not read. {advice}.")
    with reading(file):
        if format_ in _GRIDS:
            return _GRIDS[format_](file, settings, schema)
        rows = with_bytes_as_text(_SCANS[format_](file, settings))
        check_width(len(types := rows.collect_schema()))
    return Part(file, types, lambda _: map(Batch, batches(rows)), has_types=format_ != "json")


def _format(file: Path) -> str | None:
    with reading(file), open_bytes(file) as stream:
        start = stream.read(16)
    signed = (format_ for signature, format_ in _SIGNATURES.items() if start.startswith(signature))
    return next(signed, _SUFFIXES.get(suffix_of(file))) if start else "empty"
