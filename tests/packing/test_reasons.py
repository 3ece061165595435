"""A pack `about` a file begins with the decisions and reasons that are linked to it."""

from tests.support.builders import commit, keys


def test_it_has_what_names_the_file_and_the_decisions_behind_its_commits(store, tmp_path):
    files = {"src/pay.py": "RATE = 2\n", "src/util.py": "A = 1\n", "tests/util.py": "B = 1\n"}
    commit(tmp_path / "shop", files | {"README.md": "See src/pay.py."}, "Add the shop")
    commit(tmp_path / "shop", {"src/pay.py": "RATE = 3\n"}, "Raise the rate for PAY-7")
    store.ingest(tmp_path / "shop")
    store.decide("A rate of 3, for PAY-7", why="the bank asks for it", key="rate")
    store.write("pay.py must stay free of floats.", key="floats")
    store.write("util.py is a mess.", key="which")
    store.write("I read pay.py.")
    store.decide("Drop pay.py", why="it is secret", readers=["board"], key="secret")
    store.write("pay.py is frozen.", key="freeze", run="other", run_private=True)
    store.decide("Put refunds in src/refund.py", why="they differ", key="refunds")
    ann = store.acting_as("ann")

    pack = ann.pack(about=["shop/src/pay.py"])
    assert sorted(keys(pack.items)) == ["floats", "rate"]
    assert "Why: the bank asks for it" in pack.text
    assert ann.pack(about="src/pay.py", after=pack.id).items == ann.pack(about="src/util.py").items == []
    assert keys(ann.pack(about="src/pay.py", kinds=["decision"]).items) == ["rate"]
    assert keys(ann.pack(about="shop/src/refund.py").items) == ["refunds"]
