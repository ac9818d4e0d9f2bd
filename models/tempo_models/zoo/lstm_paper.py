"""The model "lstm-paper". Its equations are in `cells/lstm_paper.py`."""

from tempo_models.cells import lstm_paper
from tempo_models.training.recurrent import LogisticRecurrent


class PaperLSTM(LogisticRecurrent):
    """The paper's LSTM: input and output gates, and no forget gate."""

    name, cell = "lstm-paper", lstm_paper.CELL
