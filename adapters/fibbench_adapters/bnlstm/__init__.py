"""The baselines of Maharaj et al. (2017), "A dataset and exploration of models for understanding video data
through fill-in-the-blank question-answering". The harness trains them on the task's training questions."""

from fibbench_adapters.bnlstm.adapter import BnLstm2d, BnLstm2d3d, BnLstm3d, BnLstmText

__all__ = ["BnLstm2d", "BnLstm2d3d", "BnLstm3d", "BnLstmText"]
