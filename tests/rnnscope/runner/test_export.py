from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rnnscope.runner.folder import read_export, write_export

values = st.recursive(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=30)
    | st.text("01", min_size=60, max_size=90),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(values, min_size=1, max_size=3), st.lists(st.integers(0, 8), max_size=6))
def test_an_export_gives_back_what_it_was_given(tmp_path, pool, picks):
    kept = {"data_sha256": "f" * 64, "versions": {"python": "3"}, "seconds": 1.5}
    jobs = [
        {"name": f"c{at}", "settings": {"x": pool[pick % len(pool)]}}
        | (kept | {"result": {"y": pool[pick // 3 % len(pool)]}} if pick else {})
        for at, pick in enumerate(picks)
    ]
    write_export(tmp_path / "a.json", "a", {"seed": 1}, jobs)
    assert read_export(tmp_path / "a.json", "a") == ({"seed": 1}, jobs)
