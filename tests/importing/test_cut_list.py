import pytest

from recorder.errors import InputError
from recorder.importing.cut_list import read_cuts

ONE = {"day": "/data/day"}
SEVERAL = {"a/1.mcap": "/data/a/1.mcap", "b/1.mcap": "/data/b/1.mcap", "b/2.mcap": "/data/b/2.mcap"}


def spans(cuts):
    return {name: [(c.start_ns / 1e9, c.stop_ns and c.stop_ns / 1e9) for c in each] for name, each in cuts.items()}


def from_file(tmp_path, text, names):
    (path := tmp_path / "cuts.csv").write_text(text)
    return read_cuts(str(path), names)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("30, 12.5", [(0, 12.5), (12.5, 30), (30, None)]), ("1:00-1:15.5,0-2", [(0, 2), (60, 75.5)])],
)
def test_times_are_the_same_typed_or_in_a_file(tmp_path, typed, expected):
    assert (
        spans(read_cuts(typed, ONE)) == spans(from_file(tmp_path, typed.replace(",", "\n\n"), ONE)) == {"day": expected}
    )


def test_unix_times_are_exact():
    assert read_cuts("1700000000.123456789-", ONE)["day"][0].start_ns == 1700000000123456789


def test_a_file_names_recordings_by_the_end_of_their_paths(tmp_path):
    cuts = from_file(tmp_path, 'file, start, stop, task\n2, 1, 2, "pour, slowly"\na\\1.mcap,3,\n,,,\n', SEVERAL)
    assert spans(cuts) == {"b/2.mcap": [(1, 2)], "a/1.mcap": [(3, None)]} and cuts["b/2.mcap"][0].task == "pour, slowly"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("1-2", "fit one recording"),
        ("1,2\n3,4", "needs a first line"),
        ("file,start,stop\n1.mcap,0,1", "may be a/1.mcap or b/1.mcap"),
        ("file,start,stop\n3.mcap,0,1", "not among the recordings"),
        ("file,start,stpo\n2,0,1", "Did you mean 'stop'"),
        ("file,start,stop\n2,0,5\n2,4,6", "overlap at 4 s"),
        ("file,start,stop\n2,5,1", "line 2: the stop"),
        ("file,start,stop\n2,soon,1", "not a time"),
        ("file,start,stop\n2,0,5,1,5", "too many cells"),
        ('file,start,stop,task\n2,0,5,"pour\n#2 cup"', "line 2 has a cell with a line break"),
        ("1\n2-3", "mixes times and spans"),
        ("\n", "lists no times"),
    ],
)
def test_a_list_that_is_unclear_is_refused(tmp_path, text, error):
    with pytest.raises(InputError, match=error):
        from_file(tmp_path, text, SEVERAL)
