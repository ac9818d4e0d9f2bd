"""The model "elman". Its equations are in `cells/elman.py`."""

from tempo_models.cells import elman
from tempo_models.training.recurrent import LogisticRecurrent


class Elman(LogisticRecurrent):
    """Logistic hidden units with temperature σ."""

    name, cell = "elman", elman.CELL
