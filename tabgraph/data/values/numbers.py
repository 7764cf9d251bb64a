"""Numbers as people write them: 1,234.5 and 1.234,5, (12), 12 kg, $5."""

import polars as pl

from tabgraph.data.values.text import VALUE, apply

_LEAD = r"^[+-]?[1-9][0-9]{0,2}"
_EXPONENT = r"([eE][+-]?[0-9]+)?$"
# The first that matches is a cell's form. The mark in "1.234" or "1,234" could be either.
FORMS = {
    "whole": r"^[+-]?(0|[1-9][0-9]{0,17})$",
    "code": r"^[0-9]+$",
    "point?": _LEAD + r"\.[0-9]{3}$",
    "point": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+|(?i:inf|infinity))" + _EXPONENT,
    "comma?": _LEAD + r",[0-9]{3}$",
    "comma": r"^[+-]?[0-9]+,[0-9]+" + _EXPONENT,
    "grouped point": _LEAD + r"(,[0-9]{2,3})*,[0-9]{3}(\.[0-9]+)?$",
    "grouped comma": _LEAD + r"(\.[0-9]{3})+(,[0-9]+)?$",
}
_UNIT = r"\p{Sc} ?| ?[%\p{Sc}]$| [\p{L}°][\p{L}/²³]{0,7}$"


def number_form(text: pl.Expr, forms: int = len(FORMS)) -> pl.Expr:
    """The first form that each cell has, among the first few `forms`; null if none."""
    patterns = list(FORMS.items())[:forms]
    return pl.coalesce(pl.when(text.str.contains(p)).then(pl.lit(form)) for form, p in patterns)


def unit_of(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all("\u00a0", " ").str.extract(_UNIT, 0).str.strip_chars()


def bare(text: pl.Expr) -> pl.Expr:
    """Take off a number's unit and digit spacing, and put a plain minus sign in front."""
    text = text.str.replace_all(r"[\u00a0\u202f\u2009]", " ").str.replace(_UNIT, "")
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
    spaced = text.str.contains(_LEAD + r"([ '’][0-9]{3})+([.,][0-9]+)?$")
    return pl.when(spaced).then(text.str.replace_all("[ '’]", "")).otherwise(text)


def parse_numbers(texts: pl.Series, decimal: str | None, unit: str | None) -> pl.Series:
    """Floats, with null for a cell that is no number, is ambiguous or has another unit."""
    units = apply(unit_of(VALUE).fill_null(unit or "") == (unit or ""), texts)
    texts = apply(bare(VALUE), texts)
    forms = apply(number_form(VALUE), texts)
    commas = ["comma", "grouped comma"]
    points = ["whole", "code", "point", "grouped point"]
    (commas if decimal == "," else points).append("point?")
    if decimal:
        (commas if decimal == "," else points).append("comma?")
    text, form = pl.col("text"), pl.col("form")
    plain = (
        pl.when(form.is_in(commas))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(form.is_in(points))
        .then(text.str.replace_all(",", ""))
    )
    cells = pl.DataFrame({"text": texts, "form": forms, "fits": units})
    return cells.select(pl.when("fits").then(plain.cast(pl.Float64, strict=False))).to_series()
