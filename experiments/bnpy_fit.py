"""Fit bnpy's memoised variational mixture, in an interpreter of its own.

python bnpy_fit.py ROWS.npy NUM_COMPONENTS RESULT.npz
"""

import sys
import time

import bnpy
import numpy as np

rows, num_components = np.load(sys.argv[1]), int(sys.argv[2])
start = time.perf_counter()
model, _ = bnpy.run(
    bnpy.data.XData(rows),
    *("DPMixtureModel", "Gauss", "memoVB"),
    K=num_components,
    initname="randexamplesbydist",
    moves="merge,shuffle",
    m_startLap=2,
    nBatch=max(len(rows) // 10_000, 1),
    nLap=100,
    gamma0=1.0,
    sF=1.0,
    ECovMat="eye",
    doWriteStdOut=False,
    doSaveToDisk=False,
)
seconds = time.perf_counter() - start
components = range(model.obsModel.K)
np.savez(
    sys.argv[3],
    seconds=seconds,
    labels=model.calc_local_params(bnpy.data.XData(rows))["resp"].argmax(1),
    weights=model.allocModel.get_active_comp_probs(),
    means=[model.obsModel.get_mean_for_comp(k) for k in components],
    covariances=[model.obsModel.get_covar_mat_for_comp(k) for k in components],
)
