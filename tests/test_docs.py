"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import attrs
import pytest

import brainlesslab as bl
from brainlesslab.nodes import NODES
from brainlesslab.tasks import TASKS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def examples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def has_examples(page):
    runnable = {"python", "console", "toml"} & {kind for kind, _ in examples(page)}
    return runnable and page.name != "study.md"  # which a test of its own runs, numbers and all


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run_in_order_in_an_empty_folder(page, cli, tmp_path, monkeypatch):
    if page.stem == "neurogym":
        pytest.importorskip("neurogym")
    shutil.copytree(ROOT / "tasks", tmp_path / "tasks")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for kind, text in examples(page):
        if kind == "python":
            exec(compile(text, str(page), "exec"), vars(module))
        elif kind == "toml" and "[composition]" in text:
            named = re.match(r"# (\S+\.toml)", text)
            Path(named[1] if named else "example.toml").write_text(text)
            bl.resolve(bl.read_plan(named[1] if named else "example.toml"))
        elif kind == "console":
            for line in re.findall(
                r"^\$ brainlesslab (.*)", text.replace("\\\n", ""), re.MULTILINE
            ):
                command, _, destination = line.partition(" > ")
                outcome = cli(*shlex.split(command, comments=True))
                assert outcome.status == 0, (line, outcome.err)
                if destination:
                    Path(destination.split()[0]).write_text(outcome.out)
    if page.stem == "tutorial":
        assert_quotes_its_studies(page.read_text(), module)


def assert_quotes_its_studies(text, ran):
    def scores(result):
        return result.summary().set_index("target_id").score.map("{:.2f}".format)

    shown = bl.read_protocol("example.toml")
    assert shown == bl.read_protocol(ROOT / "tasks" / "where_is_the_memory.toml")
    score = scores(ran.result)
    for name, rows in ran.audit.summary().groupby("target_id"):
        decoded = " / ".join(f"{accuracy:.2f}" for accuracy in rows.accuracy)
        swapped = " / ".join(score[f"{name},swap {signal}@delay_end"] for signal in rows.signal)
        assert f"| `{name}` | {decoded} | {score[name]} | {swapped} |" in text
    *_, intact, swapped = scores(ran.controls)
    assert f"scores {intact} after 4 trials, and {swapped} with thresholds swapped" in text
    score = scores(ran.lesions)
    for row in ran.lesions.contrast_table(ran.pairs).to_frame().itertuples():
        name = ran.lesions.plan.intact(row.target_id)
        assert (
            f"| `{name}` | {score[name]} | {score[row.target_id]} | {score[row.reference_id]} "
            f"| {row.difference:.2f} ({row.low:.2f} to {row.high:.2f}) |"
        ) in text


@EACH_PAGE
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    for module in (bl, bl.analysis):
        assert all(getattr(module, name) is not None for name in module.__all__)
        assert [
            name for name in module.__all__ if not re.search(rf"`(\w+\.)?{name}\b", reference)
        ] == []


@pytest.mark.parametrize("cls", [*NODES.built_in.values(), *TASKS.built_in.values()])
def test_every_setting_is_in_the_manual(cls):
    pages = [text for page in PAGES if f"`{cls.kind}`" in (text := page.read_text())]
    assert [
        f.name for f in attrs.fields(cls) if not any(f"`{f.name}`" in text for text in pages)
    ] == []


def test_the_tutorial_quotes_what_the_memory_curve_gives():
    row = r"^\| `(delays=.*noise.*)` \| (\S+) \| (\S+) to (\S+) \| (\S+) \|"
    quoted = re.findall(row, (ROOT / "docs" / "tutorial.md").read_text(), re.MULTILINE)
    study = bl.read_plan(ROOT / "tasks" / "memory_curve.toml")
    plan = bl.compare(
        {name: study.targets[name] for name, *_ in quoted}, evaluation=study.evaluation
    )
    summary = bl.decode(bl.execute(plan), points=["delay_end"], permutations=0).summary()
    found = summary[["target_id", "accuracy", "low", "high", "seen_fraction"]].to_numpy()
    assert quoted == [(name, *(f"{value:.2f}" for value in values)) for name, *values in found]
