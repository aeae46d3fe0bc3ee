"""The numbers in "A complete study" are the ones that its code gives."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs" / "study.md").read_text()


def test_the_study_quotes_what_its_code_gives(capsys):
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        exec(block, names)
    audit = names["audit"]
    accuracy = audit.summary().set_index("target_id").accuracy
    for delay in (1, 2, 4, 8):
        fresh, developed = f"fresh,delays={delay}", f"developed,delays={delay}"
        [row] = audit.contrast(developed, fresh).itertuples()
        assert (
            f"| {delay} | {accuracy[fresh]:.2f} | {accuracy[developed]:.2f} | {row.difference:.2f} "
            f"| {row.low:.2f} to {row.high:.2f} |"
        ) in PAGE
    printed = capsys.readouterr().out
    assert "cue_end 60 of 64" in printed
    assert "delay_end 0 of 64" in printed
    sorn, esn = (scores.mean() for scores in names["cue_scores"])
    assert re.search(rf"\| `cue` \| {sorn:.2f} \(.*\) \| {esn:.2f} \(", PAGE)
