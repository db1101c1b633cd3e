"""Float64 references for the law of a promoter's transcript count."""

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import spsolve


def master_equation(switching, intensities, levels):
    """P(count) for a promoter that switches with this generator, from one linear system."""
    size = len(switching)
    moves = sparse.kron(sparse.eye_array(levels), switching - np.diag(np.diag(switching)))
    moves += sparse.kron(sparse.eye_array(levels, k=1), np.diag(np.asarray(intensities, float)))
    moves += sparse.kron(sparse.diags_array(np.arange(1.0, levels), offsets=-1), np.eye(size))
    system = (moves - sparse.diags_array(moves.sum(1))).T.tolil()
    system[0] = 1
    return spsolve(system.tocsc(), np.eye(1, size * levels)[0]).reshape(levels, size).sum(1)


def beta_poisson(kon, koff, ksyn, counts):
    """log P(count) under Poisson(ksyn * Beta(kon, koff))."""
    return special.logsumexp(_thinned(kon, koff, ksyn, counts)[1], 0)


def beta_poisson_slopes(kon, koff, ksyn, counts):
    """The derivatives of `beta_poisson` in the logarithms of its three rates, on the last axis."""
    lost, terms = _thinned(kon, koff, ksyn, counts)
    psi = special.digamma
    shared = psi(kon + koff) - psi(kon + koff + counts + lost)
    slopes = [
        kon * (psi(kon + counts) - psi(kon) + shared),
        koff * (psi(koff + lost) - psi(koff) + shared),
        counts + lost - ksyn,
    ]
    return (special.softmax(terms, 0) * slopes).sum(1).T


def _thinned(kon, koff, ksyn, counts):
    """Of Poisson(ksyn) events, the log probability that ``counts`` are kept and others lost."""
    counts, lost = np.asarray(counts, float), np.arange(int(ksyn + 12 * ksyn**0.5 + 60))[:, None]
    terms = (counts + lost) * np.log(ksyn) - special.gammaln(counts + 1) - special.gammaln(lost + 1)
    terms += special.betaln(kon + counts, koff + lost) - special.betaln(kon, koff) - ksyn
    return lost, terms
