import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from brainlesslab.analysis.similarity.files import load_rdms
from brainlesslab.analysis.similarity.matrices import RDM
from brainlesslab.errors import DataError

MATRIX = squareform([1.5, 2, 3])


def test_a_saved_frame_is_read_back_whatever_the_order_and_case_of_its_columns(tmp_path):
    frame = RDM(MATRIX, ["NA", "b", "run"]).to_frame()
    frame[["run", "NA", "b"]].to_csv(tmp_path / "it.csv", sep=";", header=["Run", "NA", "B"])
    assert load_rdms(tmp_path / "it.csv")["it"].to_frame().equals(frame)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
def test_a_frame_saved_by_pandas_keeps_whatever_names_were_saved(tmp_path, header, index):
    names = ["1.1", "1.10", "n/a"]
    pd.DataFrame(MATRIX, names, names).to_csv(tmp_path / "it.csv", header=header, index=index)
    found = load_rdms(tmp_path / "it.csv")["it"]
    assert np.array_equal(found, MATRIX)
    assert getattr(found, "conditions", None) == (tuple(names) if header or index else None)


def test_a_matrix_without_names_gets_none(tmp_path):
    np.savetxt(tmp_path / "numpy.txt", MATRIX)
    pd.DataFrame(MATRIX).to_csv(tmp_path / "pandas.csv")
    for name in ("numpy.txt", "pandas.csv"):
        [found] = load_rdms(tmp_path / name).values()
        assert isinstance(found, np.ndarray)
        assert np.array_equal(found, MATRIX)


def test_an_archive_names_its_stacks_and_conditions(tmp_path):
    path = tmp_path / "rdms.npz"
    stack = [[1.5, 2, 3], [3, 2, 1]]
    np.savez(path, models=stack, model_names=["up", "down"], it=MATRIX, conditions=list("cab"))
    assert list(load_rdms(path)) == ["up", "down", "it"]
    up = load_rdms(path, "models")["up"]
    assert up.conditions == ("c", "a", "b")
    assert np.array_equal(up, MATRIX)


def test_files_that_are_not_rdms_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("condition,a,b\na,0,1\nc,1,0\n")
    (tmp_path / "d.csv").write_text("NaN,1.5,0.5\n1.5,0,2\n0.5,2,0\n")
    np.savez(tmp_path / "b.npz", sessions=np.ones((4, 2, 6)))
    for name, message in {
        "a.csv": "'b', 'c'",
        "b.npz": "sessions first",
        "c.npz": "no file",
        "d.csv": "line 1.*holds distances",
    }.items():
        with pytest.raises(DataError, match=message):
            load_rdms(tmp_path / name)
