"""The report's content as HTML, with the chart library inside it."""

import jinja2
import vl_convert
from altair import VEGALITE_VERSION

from blkkin.analysis.breakdown import KINDS
from blkkin.analysis.why import words
from blkkin.catalogue import stages
from blkkin.output import printable
from blkkin.report.charts import KIND_COLOURS
from blkkin.report.content import Case, Overhead


def _cell(value: object) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,}" if isinstance(value, int | float) else printable(value)


def render(name: str, overhead: Overhead | None, cases: list[Case]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("blkkin.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "printable": printable}
    environment.globals |= {"words": words, "kinds": KINDS, "stages": stages()}
    version = ".".join(VEGALITE_VERSION.split(".")[:2])
    return environment.get_template("report.html").render(
        name=name,
        overhead=overhead,
        cases=cases,
        colours=KIND_COLOURS,
        vega=vl_convert.javascript_bundle(vl_version=version).replace("</script", "<\\/script"),  # type: ignore[call-arg]
    )
