"""`jaxnorm weather`, against a stand-in for Open-Meteo's archive on the loopback address."""

import json
import shlex
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest

from jaxnorm.cli import main
from jaxnorm.cli.arguments import parser
from jaxnorm.io import read_environment
from jaxnorm.io.weather import Query


class Archive(BaseHTTPRequestHandler):
    """Each hour's temperature is its hour of the day, and the last day has none yet."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.queries.append(query)
        hours = pd.date_range(query["start_date"], f"{query['end_date']} 23:00", freq="h")
        hourly = {
            "time": list(hours.strftime("%Y-%m-%dT%H:%M")),
            "temperature_2m": [*hours.hour[:-24], *[None] * 24],
        }
        answer = {"utc_offset_seconds": 0, "hourly_units": {"temperature_2m": "°C"}, "hourly": hourly}
        status, body = self.server.reply or (200, json.dumps(answer))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPEN_METEO_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    rows = "".join(f"p{i},{4321000 + i},3210000,0,1.234,5.678\n" for i in (-50, 0, 50))
    Path("my bridge.csv").write_text(f"pid,easting,northing,mean_velocity,20200301,20200529\n{rows}")
    with HTTPServer(("127.0.0.1", 0), Archive) as server:
        server.queries, server.reply = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(archive, *more, file="my bridge.csv"):
    url = f"http://127.0.0.1:{archive.server_port}/v1/archive"
    return main(["weather", file, "--out", "air.csv", "--url", url, *more])


def test_it_fetches_for_the_place_and_dates_and_says_what_it_sends(archive, capsys):
    assert fetch(archive, "--points", "p0,p50") == 0
    (query,) = archive.queries
    assert (float(query.pop("latitude")), float(query.pop("longitude"))) == pytest.approx((52, 10), abs=0.002)
    dates = {"start_date": "2020-02-07", "end_date": "2020-05-30"}
    assert query == dates | {"hourly": "temperature_2m", "timezone": "GMT"}
    frame = read_environment("air.csv", timezone="Asia/Tokyo")
    assert frame.iloc[:, 0].tolist() == list(frame.index.hour)
    assert frame.index[-1] == pd.Timestamp("2020-05-29 23:00")
    out, err = capsys.readouterr()
    assert "127.0.0.1/v1/archive: latitude 52.0, longitude 10.0" in err
    assert "Open-Meteo.com" in out and "CC BY 4.0" in Path("air.csv").read_text(encoding="utf-8")
    following = parser().parse_args(shlex.split(out.splitlines()[-1])[1:])
    assert (following.displacement, following.points) == ("my bridge.csv", ["p0", "p50"])
    assert fetch(archive) == 0


@pytest.mark.parametrize(
    ("status", "body", "code", "message"),
    [
        (400, '{"error": true, "reason": "The key s3cr&t is invalid."}', 2, "The key *** is invalid"),
        (429, '{"error": true, "reason": "Try again tomorrow.\\u001b[2J"}', 1, r"tomorrow.\x1b[2J"),
        (502, "<html>", 1, "502: Bad Gateway"),
        (200, "<html>", 1, "not hourly temperature"),
        (200, '{"hourly": {"time": ["2020-03-01T00:00"], "temperature_2m": [null]}}', 2, "no temperature"),
    ],
)
def test_a_failure_is_reported_once_and_loses_nothing(archive, capsys, status, body, code, message):
    assert fetch(archive) == 0
    before, archive.reply = Path("air.csv").read_bytes(), (status, body)
    assert fetch(archive, "--key", "s3cr&t") == code
    assert [query.get("apikey") for query in archive.queries] == [None, "s3cr&t"]
    err = capsys.readouterr().err
    assert message in err and "your API key" in err and "s3cr" not in err
    assert Path("air.csv").read_bytes() == before


def test_nothing_is_sent_for_a_query_that_cannot_work(archive, capsys):
    Path("log.csv").write_text("date,a\n2020-03-01,1\n")
    Path("old.csv").write_text("date,a\n1930-03-01,1\n")
    place = ("--latitude", "-33.9", "--longitude", "18.4")
    assert fetch(archive, file="log.csv") == 2
    assert "--latitude" in capsys.readouterr().err
    assert fetch(archive, *place, file="old.csv") == 2
    assert fetch(archive, "--latitude", "95", "--longitude", "0") == 2
    Path("air.csv").write_text("the user's own")
    assert fetch(archive) == 2
    assert not archive.queries
    Path("air.csv").unlink()
    assert fetch(archive, *place, file="log.csv") == 0
    assert archive.queries[0]["latitude"] == "-33.9"


def test_a_key_goes_to_the_customers_server_and_dates_stop_at_yesterday():
    epochs = pd.DatetimeIndex(["1940-06-01", pd.Timestamp.now() + pd.Timedelta(days=9)])
    query = Query.of(epochs, 1, 2, None, "secret")
    assert urlsplit(query.url).hostname == "customer-archive-api.open-meteo.com"
    assert query.first == pd.Timestamp("1940-01-01") and query.last < pd.Timestamp.now()
    assert "secret" not in f"{query} {query!r}"
