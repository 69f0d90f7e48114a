"""Fits the linear model over a window's pieces and pairs of pieces.

It knows no meanings, but it reads other languages as they are written, and errs
elsewhere than the networks do.
"""

import random

import numpy as np
from curriculum import Curriculum, widened
from dataset import Window, around
from documents import KINDS
from scipy.sparse import csr_matrix
from sklearn.svm import LinearSVC

BITS = 20  # as in internal/detect/model, like the hash


def features(w: Window) -> np.ndarray:
    ids = w.tokens.astype(np.uint64) & 0xFFFFF
    keys = [ids, ids + (KINDS.index(w.kind) + 1 << 44)]
    keys += [ids[:-gap] + (ids[gap:] << 20) + (gap << 50) for gap in (1, 2)]
    return np.unique(np.concatenate(keys) * np.uint64(0x9E3779B97F4A7C15) >> 64 - BITS)


def matrix(windows: list[Window]) -> csr_matrix:
    rows = [features(w).astype(np.int32) for w in windows]
    sizes = np.array([len(row) for row in rows])
    values = np.repeat((sizes + 20) ** -0.5, sizes)
    return csr_matrix(
        (values, np.concatenate(rows), np.r_[0, sizes.cumsum()]), (len(rows), 1 << BITS)
    )


def fit(curriculum: Curriculum) -> tuple[np.ndarray, float]:
    """Returns the weights and the bias."""
    data = curriculum.data
    docs = [d for unit in data.compose(data.pairs * 2, 2 * len(data.pairs)) for d in unit]
    windows = [around(d, random.randint(4, 14), random.randint(2, 8), 64) for d in docs]
    windows += data.some_harmless(35000, 40)
    windows += [widened(w, 14, 6, 64) for w in curriculum.alarms.values()]
    model = LinearSVC(C=0.7, dual=True, tol=0.1).fit(
        matrix(windows), [w.doc.block for w in windows]
    )
    # A margin of one is about three in logits.
    return 3 * model.coef_[0], 3 * float(model.intercept_[0])
