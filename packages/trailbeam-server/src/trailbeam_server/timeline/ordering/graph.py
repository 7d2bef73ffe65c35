"""Turns a message's edge sets into a graph of the same size, and removes the edges that lie on cycles.

Vertices below the number of steps are steps. Each of the others is a prefix vertex, which stands for
the first n `earlier` steps of an edge set. It follows the nth step and the prefix vertex for n - 1, so
one edge from it to a later step replaces n direct edges.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from .edge_sets import EdgeSet
from .sources import SOURCES, Source

Graph = list[list[int]]  # the successors of each vertex


class AcyclicGraph(NamedTuple):
    graph: Graph
    edges_by_source: dict[Source, int]
    # The edges removed into each step. (steps, count) means those from `steps[:count]`.
    removed: dict[int, list[tuple[list[int], int]]]


def acyclic_graph(steps: int, edge_sets: Sequence[EdgeSet]) -> AcyclicGraph:
    """Returns the graph of every edge that is not on a cycle."""
    whole = _build(steps, edge_sets, None)
    components = _components(whole.graph)
    if all(component == vertex for vertex, component in enumerate(components)):
        return whole
    return _build(steps, edge_sets, components)


def _build(steps: int, edge_sets: Sequence[EdgeSet], components: Sequence[int] | None) -> AcyclicGraph:
    """Builds the graph. Given `components`, it leaves out the edges within each component.

    A step on a cycle then follows a detour: a second chain of prefix vertices that skips its own
    component. Two components whose detours overlapped would be one, so the total size stays linear.
    """
    graph: Graph = [[] for _ in range(steps)]
    built = AcyclicGraph(graph, dict.fromkeys(SOURCES, 0), {})
    for source, earlier, later in edge_sets:
        prefixes: list[int | None] = [None]  # by length
        for step in earlier:
            prefixes.append(_add_prefix(graph, prefixes[-1], step))
        places: dict[int, list[int]] = {}  # where each component's steps are in `earlier`
        if components is not None:
            for place, step in enumerate(earlier):
                places.setdefault(components[step], []).append(place)
        detours: dict[int, tuple[list[int], list[int | None]]] = {}
        for count, step in later:
            prefix, skipped = prefixes[count], 0
            if components and (own := places.get(component := components[step])) and own[0] < count:
                if component not in detours:
                    detours[component] = [earlier[place] for place in own], [prefixes[own[0]]]
                conflicting, detour = detours[component]
                for other in earlier[own[0] + len(detour) - 1 : count]:
                    on_cycle = components[other] == component
                    detour.append(detour[-1] if on_cycle else _add_prefix(graph, detour[-1], other))
                prefix, skipped = detour[-1], bisect_left(own, count)
                built.removed.setdefault(step, []).append((conflicting, skipped))
            built.edges_by_source[source] += count - skipped
            if prefix is not None:
                graph[prefix].append(step)
    return built


def _add_prefix(graph: Graph, shorter: int | None, step: int) -> int:
    """Adds and returns the vertex that stands for the prefix `shorter` and one more step."""
    prefix = len(graph)
    graph.append([])
    graph[step].append(prefix)
    if shorter is not None:
        graph[shorter].append(prefix)
    return prefix


def _components(graph: Graph) -> Sequence[int]:
    """Labels each vertex with its strongly connected component (Tarjan's algorithm, without recursion)."""
    size = len(graph)
    # Arrays take a fifth of the memory of lists.
    components, found_at, lowest, tried = (array("i", [start]) * size for start in (-1, 0, 0, 0))
    stack = array("i")
    found = 0
    for root in range(size):
        path = [] if found_at[root] else [root]
        while path:
            vertex = path[-1]
            if not found_at[vertex]:
                found_at[vertex] = lowest[vertex] = found = found + 1
                stack.append(vertex)
            successors = graph[vertex]
            for place in range(tried[vertex], len(successors)):
                successor = successors[place]
                if not found_at[successor]:
                    tried[vertex] = place
                    path.append(successor)
                    break
                if components[successor] < 0 and lowest[successor] < lowest[vertex]:
                    lowest[vertex] = lowest[successor]
            else:
                path.pop()
                if lowest[vertex] == found_at[vertex]:
                    while components[vertex] < 0:
                        components[stack.pop()] = vertex
    return components
