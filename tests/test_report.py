import html
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxnorm as jn
from jaxnorm import demo
from jaxnorm.report import spelling, words
from jaxnorm.report.page import notebook_html, write_report

MARKUP = '<img src=x onerror="alert(1)">'
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    paths = demo.write_inputs(tmp_path_factory.mktemp("demo"))
    return jn.read_displacement(paths["displacement"]), jn.read_environment(paths["environment"])


@pytest.fixture(scope="module")
def findings(inputs):
    return jn.analyze(*inputs, baseline_until=demo.BASELINE_UNTIL).findings


@pytest.fixture(scope="module")
def report(findings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(findings, folder)
    return folder / "report.html"


def written(findings, folder):
    write_report(findings, folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def test_the_demo_finds_its_step_and_nothing_else(findings):
    (alarm,) = findings.alarms.itertuples()
    assert (alarm.point, alarm.kind) == (demo.DAMAGED, "step")
    assert alarm.size == pytest.approx(demo.STEP, abs=1)
    assert abs(alarm.onset - pd.Timestamp(demo.ONSET)) <= pd.Timedelta(days=12)
    assert findings.layout.unit == "mm"


def test_report_terminal_and_notebook_say_the_same(findings, report):
    pages = [report.read_text(encoding="utf-8"), notebook_html(findings)]
    for text in [*map(text_of, pages), " ".join(words.summary(findings).split())]:
        assert "1 alarm was raised after 2022-12-" in text
        assert f"{demo.DAMAGED}: a step of {findings.alarms['size'].iloc[0]:.1f} mm" in text
        assert f"nothing had changed: {findings.expected_false_alarms:.2g}" in text
        assert "8, in mm, no values missing" in text
    assert all("does not replace inspection" in page for page in pages)


def test_the_report_has_every_section_in_order(report):
    page = report.read_text(encoding="utf-8")
    sections = ["alarms", "map", "sensors", "series", "response", "estimates", "detectable", "inputs"]
    assert re.findall(r'<h2 id="(\w+)"', page) == re.findall(r'href="#(\w+)"', page) == sections
    assert f"jaxnorm {jn.__version__}" in page
    assert report.with_name("normalized.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_shows_it_without_errors_or_requests(report):
    playwright = pytest.importorskip("playwright.sync_api")
    problems, requests = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
        browser.close()
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert len(widths) == 5
    assert min(widths) > 1000
    assert overflow <= 0


def test_users_text_stays_text(inputs, tmp_path):
    displacement = inputs[0].rename(columns={demo.DAMAGED: MARKUP, "Pier 1": "桥墩 $x^$ {{ 7 * 7 }}"})
    environment = inputs[1].set_axis([MARKUP + "\x1b[2J"], axis=1)
    found = jn.analyze(displacement, environment, baseline_until=demo.BASELINE_UNTIL).findings
    found = replace(found, layout=replace(found.layout, source=MARKUP, unit=MARKUP), notes=(MARKUP + "\x07",))
    for page in (written(found, tmp_path), notebook_html(found)):
        assert "<img src=x" not in page
        assert f"raised after 2022-12-{found.baseline_until.day}, at {MARKUP}" in text_of(page)
    assert all(line.isprintable() for line in words.summary(found).split("\n"))


def test_a_bare_table_gets_no_invented_unit_map_or_sensors(inputs, tmp_path):
    bare = pd.DataFrame(inputs[0].to_numpy(), inputs[0].index)
    bare[3] = np.nan
    page = written(jn.analyze(bare).findings, tmp_path)
    text = text_of(page)
    assert not re.search(r"\b(mm|nan|None|NaT)\b", text)
    assert not re.search('id="(map|sensors|response)"', page)
    assert "No temperature was given" in text
    assert "the whole record was searched" in text
    assert "1 point could not be analysed: 1 with no values." in text


def test_nothing_checked_is_never_called_no_change(findings, tmp_path):
    quiet = replace(findings, alarms=findings.alarms[:0], alarmed=findings.alarmed[:0])
    quiet = replace(quiet, counts=findings.counts | {"state:changed": 0, "state:unchanged": 8})
    assert words.headline(quiet).startswith("No change was found")
    assert "nothing was checked" in words.headline(replace(quiet, baseline_until=findings.epochs[-1]))
    failed = replace(
        quiet, counts={"points": 8, "status:empty": 8}, sample=quiet.sample.assign(status="empty")
    )
    page = written(failed, tmp_path)
    assert "No point could be analysed" in page
    assert "answer quiet" not in page


def test_monitoring_tells_new_alarms_from_old(findings):
    later = replace(findings, previous=findings.baseline_until)
    assert words.headline(later).startswith("1 alarm is new since the run that ended on 2022-12-20.")
    assert words.leading(later)[0].startswith("New. ")
    for old in (later.alarms.assign(new=False), later.alarms.assign(acknowledged=True)):
        assert words.headline(replace(later, alarms=old)).startswith("No alarm is new")


def test_a_million_points_make_a_small_report(findings, tmp_path):
    random = np.random.default_rng(0)
    sample = findings.sample.sample(50_000, replace=True, random_state=0).reset_index(drop=True)
    for column in ("longitude", "latitude", "velocity", "thermal_coefficient"):
        sample[column] += random.normal(size=len(sample))
    alarms = findings.alarms.iloc[[0] * 15_000].assign(point=range(15_000), q_value=np.linspace(0, 1, 15_000))
    (detail,) = findings.details([demo.DAMAGED])
    large = replace(
        findings,
        counts={key: count * 125_000 for key, count in findings.counts.items()},
        expected_false_alarms=15_000.0,
        sample=sample,
        alarmed=sample[:5000],
        alarms=alarms,
        details=lambda points: [replace(detail, name=point) for point in points],
    )
    page = written(large, tmp_path)
    assert len(page) < 5e6
    assert page.count("<tr>") < 100
    assert "at 15,000 of 1,000,000 points" in page
    assert "Chance alone could raise this many" in page
    assert len(words.summary(large).splitlines()) < 30


@given(st.floats(1e-12, 1e12), st.sampled_from([-1, 1]))
def test_numbers_keep_two_digits_at_any_scale(size, sign):
    assert float(spelling.number(sign * size).replace(",", "")) == pytest.approx(sign * size, rel=0.05)


def test_summaries_do_not_import_matplotlib():
    code = "import sys, jaxnorm.report.page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
