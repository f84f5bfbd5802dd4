from hypothesis import given, settings
from hypothesis import strategies as st

from forkcheck.model.crowds import changes, peak, width
from forkcheck.model.node import Node


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 12), st.booleans()), max_size=14))
def test_the_sweep_agrees_with_a_count_at_each_moment(drawn):
    nodes = [Node(0, 0, None, 0, None)]
    for number, (parent, life, _) in enumerate(drawn, 1):
        nodes.append(Node(number, 0, nodes[parent % number], number, None, died=number + life if life else None))
    members = [node for node, (_, _, is_member) in zip(nodes[1:], drawn, strict=True) if is_member]
    alive, counts = set(), [(0, 0, 0)]
    for _, node, is_birth in changes(members):
        (alive.add if is_birth else alive.remove)(node)
        above = [next((each for each in node.ancestors if each in alive), None) for node in alive]
        counts.append((len(alive), len(alive - set(above)), max(map(above.count, above), default=0)))
    assert (peak(members), *width(members)) == tuple(map(max, zip(*counts, strict=True)))
