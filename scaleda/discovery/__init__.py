"""Finding the first topics in a sample with no labels.

Points are linked to their nearest neighbours, by their vectors or else by TF-IDF. Each moves
towards its neighbours, and k-means makes the first clusters. Soft k-means refines them, in which a
point's own words are left out of its centre. Duplicate clusters are merged, and the one with the
lowest normalised cut is split into the free place.

Everything here takes a batch or `Points`, and gives plain arrays or numbers. It knows of no model.
"""

from scaleda.discovery.centroids import Centroids
from scaleda.discovery.clusters import cluster
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points
from scaleda.discovery.sample import cluster_groups, item_points, sizes_of_groups
from scaleda.discovery.search import find_clusters
from scaleda.discovery.structure import count_topics, group_agreement

__all__ = [
    "Centroids",
    "Graph",
    "Points",
    "cluster",
    "cluster_groups",
    "count_topics",
    "find_clusters",
    "group_agreement",
    "item_points",
    "sizes_of_groups",
]
