"""The report as one HTML file, and its opening for notebooks."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from jaxnorm import __version__
from jaxnorm.report import selection, spelling, tables, words
from jaxnorm.report.content import Detail, Findings

DRAWN_ALARMS = 8
SERIES_PER_FIGURE = 8
RESPONSES_PER_FIGURE = 12


def write_report(findings: Findings, folder: str | Path) -> None:
    """Write report.html and normalized.png, the first of its figures of series, into an existing folder."""
    figures = _figures(findings)
    points = tables.listed_points(findings)
    page = _templates().get_template("report.html")
    html = page.render(
        **_opening(findings),
        **figures,
        alarms=tables.alarm_table(findings),
        version=__version__,
        listed=len(points),
        sufficiency=tables.sufficiency_table(points),
        reasons=tables.reason_table(findings),
        estimates=tables.estimate_table(findings, points),
    )
    (Path(folder) / "report.html").write_text(html, encoding="utf-8")
    (Path(folder) / "normalized.png").write_bytes(figures["series"][0])


def notebook_html(findings: Findings) -> str:
    """What was found and understood, as a fragment without figures."""
    return _templates().get_template("notebook.html").render(_opening(findings))


def _opening(findings: Findings) -> dict[str, Any]:
    return {"findings": findings, "words": words, "spell": spelling}


def _figures(findings: Findings) -> dict[str, Any]:
    """Each figure as PNG, whose size does not grow with the record."""
    # matplotlib is slow to import, and a notebook's summary does without it.
    from jaxnorm.report import maps, quantities, series

    drawn, alarmed = selection.drawn_points(findings), selection.alarmed_points(findings)[:DRAWN_ALARMS]
    if len(drawn) > SERIES_PER_FIGURE:
        drawn.sort(key=lambda point: point not in alarmed)
    wanted = list(dict.fromkeys(drawn + alarmed))
    details = dict(zip(wanted, findings.details(wanted) if wanted else [], strict=True))
    shown = [details[point] for point in drawn]
    changed = [details[point] for point in alarmed]
    if findings.shared is not None and len(findings.shared.alarms):
        changed.insert(0, findings.shared)
    changed.sort(key=lambda detail: detail.alarms.index.min())
    responding = [detail for detail in shown if detail.response is not None]
    # One scale cannot serve unlike instruments.
    has_map = not findings.layout.units and len(selection.located(findings, findings.sample)) > 1
    has_steps = not findings.layout.units and len(words.known(findings, "detectable_step")) > 0
    return {
        "drawn": len(shown),
        "charted": len(alarmed),
        "charts": [(detail, series.alarm_figure(findings, detail).png()) for detail in changed],
        "series": [
            series.series_figure(findings, part).png() for part in _split(shown, SERIES_PER_FIGURE) or [[]]
        ],
        "responses": [
            quantities.response_figure(findings, part).png()
            for part in _split(responding, RESPONSES_PER_FIGURE)
        ],
        "map": maps.map_figure(findings).png() if has_map else None,
        "mapped": min(len(findings.sample), maps.MOST_DOTS),
        "detectable": quantities.detectable_figure(findings).png() if has_steps else None,
    }


def _split(details: list[Detail], most: int) -> list[list[Detail]]:
    """Groups whose figure fits a printed page."""
    return [details[start : start + most] for start in range(0, len(details), most)]


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxnorm.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda png: b64encode(png).decode()
    environment.filters["thousands"] = "{:,}".format
    return environment
