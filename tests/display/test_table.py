import numpy as np

from brainlesslab.display.table import Table, csv_text


def test_text_aligns_left_and_numbers_right_without_hiding_small_ones():
    table = Table(
        "t",
        {"name": ["a", "日本"], "p": [1e-5, np.float32(0.5)], "n": [np.nan, 12]},
        "Title",
        ["Note."],
    )
    assert repr(table).splitlines() == [
        "Title",
        "name      p   n",
        "----  -----  --",
        "a     1e-05   -",
        "日本  0.500  12",
        "Note.",
    ]


def test_users_text_cannot_steer_a_terminal_a_browser_or_a_spreadsheet():
    table = Table("t", {"<i>": ["\x1b[2J[bold]<b>"]}, "<u>", ["<s>"])
    assert "\\x1b[2J[bold]<b>" in repr(table)
    assert not any(tag in table._repr_html_() for tag in ("<i>", "<b>", "<u>", "<s>"))
    assert [csv_text(text) for text in ("=1+1", " @x", "a=1")] == ["'=1+1", "' @x", "a=1"]


def test_a_hidden_column_stays_in_the_data():
    table = Table(
        "t", {"long_name": [1], "extra": [2]}, headings={"long_name": "short", "extra": None}
    )
    assert repr(table).split() == ["short", "-----", "1"]
    assert table.to_frame().to_dict("list") == {"long_name": [1], "extra": [2]}
