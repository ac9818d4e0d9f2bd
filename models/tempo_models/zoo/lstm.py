"""The model "lstm". Its equations are in `cells/lstm.py`."""

from tempo_models.cells import lstm
from tempo_models.training.recurrent import Recurrent


class LSTM(Recurrent):
    """Today's LSTM, equal to `torch.nn.LSTM` given the same weights."""

    name, cell = "lstm", lstm.CELL
