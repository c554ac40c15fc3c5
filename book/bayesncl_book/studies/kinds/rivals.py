"""Two rivals that the package lacks: k-means with every aid that we know, and Louvain's communities.

Each gives features [N, K] for the folder's rows and for other rows.
"""

import torch
from torch import Tensor

from bayesncl_lite.data.neighbours import nearest
from bayesncl_lite.losses import unit

NEIGHBOURS = 10
COMPONENTS = 192
TEMPERATURE = 0.1


def tuned_k_means(h: Tensor, others: Tensor, seed: int, centres: int, whiten: bool) -> tuple[Tensor, Tensor]:
    """k-means on rows that were twice averaged with their neighbours."""
    from sklearn.cluster import KMeans  # slow to import

    x, others = _prepared(h, others, whiten)
    neighbours = nearest(x, None, NEIGHBOURS)[1]
    for _ in range(2):
        x = unit(x + x[neighbours].sum(dim=1))
    found = torch.from_numpy(KMeans(centres, n_init=1, random_state=seed).fit(x.numpy()).cluster_centers_)
    return _by_centres(x, found), _by_centres(others, found)


def louvain(h: Tensor, others: Tensor, seed: int, resolution: float, whiten: bool) -> tuple[Tensor, Tensor]:
    """Communities of the graph of neighbours. Other rows are judged by the communities' centres."""
    import networkx  # torch installs it

    x, others = _prepared(h, others, whiten)
    graph = networkx.Graph(dict(enumerate(nearest(x, None, NEIGHBOURS)[1].tolist())))
    communities = networkx.community.louvain_communities(graph, resolution=resolution, seed=seed)
    membership = torch.zeros(len(x), len(communities))
    for number, rows in enumerate(communities):
        membership[list(rows), number] = 1
    return membership, _by_centres(others, membership.T @ x)


def _prepared(h: Tensor, others: Tensor, whiten: bool) -> tuple[Tensor, Tensor]:
    """Standardised by the folder's rows, and of length one. Whitening evens out the principal components."""
    spread, mean = torch.std_mean(h, dim=0)
    x, others = (h - mean) / spread, (others - mean) / spread
    if whiten:
        variances, axes = torch.linalg.eigh(x.T.cov())
        projection = axes[:, -COMPONENTS:] / variances[-COMPONENTS:] ** 0.25
        x, others = x @ projection, others @ projection
    return unit(x), unit(others)


def _by_centres(x: Tensor, centres: Tensor) -> Tensor:
    """The square root of a softmax of the cosines, as IPW's features are."""
    return (x @ unit(centres).T / TEMPERATURE).softmax(dim=1).sqrt()
