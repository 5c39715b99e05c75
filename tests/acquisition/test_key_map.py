import json
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.key_map import TUPLE, KeyMap, make_list_codec


class Node(NamedTuple):
    name: str
    values: tuple = ()


class Tree(NamedTuple):
    nodes: tuple
    owner: str = "nobody"


NODE = KeyMap(Node, name="id", values=("v", TUPLE), omit_if_empty=["v"])
TREE = KeyMap(Tree, owner="by", nodes=("n", make_list_codec(NODE)), optional=["by"])
nodes = st.builds(Node, st.text(), st.lists(st.integers()).map(tuple))


@given(st.builds(Tree, st.lists(nodes).map(tuple), st.text()))
def test_a_record_survives_json(tree):
    assert TREE.decode(json.loads(json.dumps(TREE.encode(tree)))) == tree


def test_only_the_stored_keys_are_written_in_the_order_of_the_table():
    stored = TREE.encode(Tree((Node("a"), Node("b", (1,))), ""))
    assert json.dumps(stored) == '{"by": "", "n": [{"id": "a"}, {"id": "b", "v": [1]}]}'


def test_an_absent_key_is_an_error_unless_it_is_optional():
    assert TREE.decode({"n": []}) == Tree((), "nobody")
    with pytest.raises(KeyError, match="'n'"):
        TREE.decode({"by": "someone"})
