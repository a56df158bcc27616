"""A run's outcome for a program: summary.json and the command's exit status."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from jaxnorm import __version__
from jaxnorm.report import asset_status, words
from jaxnorm.report.content import Findings

STATES = ("changed", "unconfirmed", "not_checked", "unchanged")
ALARMED, UNCHECKED = 3, 4
LISTED_ALARMS = 1_000


def state(findings: Findings) -> str:
    """Return the first of the states that any point or structure has."""
    others = asset_status.structure_states(findings)
    return next(state for state in STATES if findings.counts.get(f"state:{state}") or state in others)


def exit_status(findings: Findings, fail_on: Collection[str]) -> int:
    """Return the status that the conditions in `fail_on` ask for. An alarm comes first."""
    raised = len(words.news(findings)) or findings.counts.get("latest_far_off")
    if "alarm" in fail_on and (raised or asset_status.raised_structures(findings)):
        return ALARMED
    unchecked = words.tally(findings, "not_checked_for") or asset_status.unchecked_structures(findings)
    return UNCHECKED if "unchecked" in fail_on and unchecked else 0


def write_summary(findings: Findings, path: Path) -> None:
    """Write what a program needs to decide whether to call someone. Its size is bounded."""
    doubtful = findings.doubtful.assign(point=findings.doubtful.index.map(str))
    dated, news = ["point", "checked_until"], words.news(findings)
    summary = {
        "version": __version__,
        "state": state(findings),
        "headline": words.headline(findings),
        "last_epoch": _text(findings.epochs[-1]),
        "previous_last_epoch": _text(findings.previous),
        "baseline_until": _text(findings.baseline_until),
        "counts": {
            "points": findings.counts["points"],
            **{name: findings.counts.get(f"state:{name}", 0) for name in STATES},
            "latest_far_off": findings.counts.get("latest_far_off", 0),
            "not_checked_for": words.tally(findings, "not_checked_for"),
            "alarms": len(findings.alarms),
            "new_alarms": len(news),
        },
        "expected_false_alarms": findings.expected_false_alarms,
        "unit": findings.layout.unit,
        "new_alarms": _records(
            news[:LISTED_ALARMS].assign(point=news["point"].map(str, na_action="ignore")[:LISTED_ALARMS])
        ),
        "withdrawn_alarms": findings.revisions.withdrawn[:LISTED_ALARMS],
        "latest_far_off": _records(doubtful.loc[doubtful["latest_far_off"], dated]),
        "not_checked": _records(doubtful.loc[doubtful["not_checked_for"] != "", [*dated, "not_checked_for"]]),
        **{name: _records(table) for name, table in asset_status.listed_assets(findings).items()},
        "warnings": findings.warnings,
        "notes": list(dict.fromkeys((*findings.layout.notes, *findings.notes))),
    }
    path.write_text(json.dumps(summary, indent=1, allow_nan=False), encoding="utf-8")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", date_format="iso", date_unit="s", double_precision=15))


def _text(time: pd.Timestamp | None) -> str | None:
    return None if time is None else time.isoformat()
