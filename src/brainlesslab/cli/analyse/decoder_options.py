"""The options that say how to decode."""

from typing import Annotated

import typer

from brainlesslab.cli.analyse.inputs import option

Estimator = Annotated[str, typer.Option(help="ridge, svm or logistic.", metavar="NAME")]
Penalty = Annotated[float | None, option("The estimator's penalty, 1/C; 1 by default.", "X")]
Folds = Annotated[int | None, option("Folds; by default one per group, or 5.", "N")]
