def test_list_says_what_is_here(cli, tmp_path, monkeypatch):
    (tmp_path / "mr").mkdir()
    (tmp_path / "mr" / "rt-polarity.all").write_text("0 dull\n")
    monkeypatch.setenv("RNNSCOPE_DATA", str(tmp_path))
    status = {one["name"]: one["status"] for one in cli("data", "list", "--json").json}
    assert status["mr"] == "present"
    assert status["docstrings"] == "built in"
    assert status["cr"] == "0.4 MB to fetch"
    assert status["imdb"] == "needs your own copy"
    assert "Pang & Lee" in cli("data", "list").out


def test_inspect_finds_what_would_mislead(cli, tmp_path):
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    train.write_text("text,label\na,pos\nb,pos\nc,pos\na,neg\n,neg\nd,neg\ne,odd\ne,odd\ne,odd\n")
    test.write_text("text,label\nb,pos\nf,neg\n")
    found = cli("data", "inspect", train, test, "--json").json
    assert found["rows"] == 11
    assert found["labels"] == {"neg": 4, "odd": 3, "pos": 4}
    assert (found["empty_texts"], found["repeated_rows"], found["conflicting_texts"]) == (1, 4, 1)
    assert found["repeats_across_splits"] == {f"{train} and {test}": 1}
    assert found["small_classes"] == ["odd"]


def test_inspect_keeps_users_text_as_text(cli, tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("text,label\nfine,[bold]\x1b[2J\n")
    shown = cli("data", "inspect", path).out
    assert "[bold]\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_mistakes_exit_with_2(cli, tmp_path):
    for arguments in (["inspect", tmp_path / "absent.csv"], ["fetch", "absent"], ["fetch", "imdb"]):
        refused = cli("data", *arguments)
        assert (refused.status, refused.out) == (2, "")
