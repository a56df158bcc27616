"""Each point keeps its own unit in a table of mixed instruments."""

from dataclasses import asdict

import pandas as pd
import pytest

from jaxnorm.errors import InputError
from jaxnorm.io import Layout, as_source, attributes_of, layout_of, read_displacement

MIXED = {
    "names": "date,P1 [m],Seepage (l/min),P2\n2020-01-01,0.001,7,3\n2020-01-02,0.002,8,4\n",
    "logger": '"TOA5","site"\n"TIMESTAMP","P1","Seepage","P2"\n"TS","m","l/min",""\n"","Smp","Smp","Smp"\n'
    '"2020-01-01 00:00:00",0.001,7,3\n"2020-01-02 00:00:00",0.002,8,4\n',
    "long": "sensor,date,value,unit\nP1,2020-01-01,0.001,m\nSeepage,2020-01-01,7,l/min\nP2,2020-01-01,3,\n"
    "P1,2020-01-02,2,mm\nSeepage,2020-01-02,8,\nP2,2020-01-02,4,\n",
    "beside": "date,P1,unit,Seepage,unit,P2\n2020-01-01,0.001,m,7,l/min,3\n2020-01-02,0.002,m,8,l/min,4\n",
    "rows": "id,Unit,20200101,20200102\nP1,m,0.001,0.002\nSeepage,l/min,7,8\nP2,,3,4\n",
}


@pytest.mark.parametrize("text", MIXED.values(), ids=MIXED)
def test_each_point_has_its_own_unit(tmp_path, text):
    (tmp_path / "dam.csv").write_text(text)
    frame = read_displacement(tmp_path / "dam.csv")
    assert frame.to_numpy().tolist() == [[1, 7, 3], [2, 8, 4]]
    layout = Layout(**asdict(as_source(frame).layout))
    assert (layout.unit, list(map(layout.unit_of, frame))) == (None, ["mm", "l/min", None])
    assert "m" not in attributes_of(frame).to_numpy()
    assert layout_of(frame.iloc[:, 1]).unit == "l/min"


def test_the_names_of_a_frame_state_units():
    frame = pd.DataFrame(1.0, pd.date_range("2020", periods=2), ["P1 (m)", "crack_mm", "Pier (north)", 7])
    layout = as_source(frame).layout
    assert (layout.unit, list(map(layout.unit_of, frame))) == (None, ["m", "mm", None, None])
    assert as_source(frame[["crack_mm"]]).layout.unit == "mm"


def test_a_point_cannot_change_its_quantity(tmp_path):
    (tmp_path / "dam.csv").write_text(MIXED["long"].replace("8,\n", "8,kPa\n"))
    with pytest.raises(InputError, match="line 6: the unit of 'Seepage' changes to 'kPa'"):
        read_displacement(tmp_path / "dam.csv")
