"""What the ledger prints, and what it says beside a verdict."""

import json
import re
from dataclasses import replace
from pathlib import Path

from rnnscope.claims import Context, Finding, Verdict
from rnnscope.ledger.papers import PAPERS
from rnnscope.ledger.verify import CLAIMS, Row, select, verify
from rnnscope_core.results import Table


def ledger_of(rows):
    return replace(verify(["table-2"], Context()), claims=rows)


def test_ids_are_distinct_and_the_headlines_exist():
    papers = {claim.id: claim.paper for claim in CLAIMS}
    assert len(papers) == len(CLAIMS) == 37
    assert (*select(["seprank"]), *select(["liegroup"])) == CLAIMS
    for name, paper in PAPERS.items():
        assert {papers[headline] for headline in paper.headlines} == {name}


def test_one_line_a_claim_then_a_legend(cli):
    chosen = ("verify", "--only", "table-2,equal-cut,adaptive-gain")
    claims, short = cli(*chosen, "--json").json["claims"], cli(*chosen).out
    table, legend, _, thesis, _ = short.split("\n\n")
    assert thesis.split() == PAPERS["seprank"].thesis.split()
    for claim, line in zip(claims, table.splitlines()[2:], strict=True):
        assert line.replace(",", "").split()[:3] == [claim["id"], claim["verdict"], claim["basis"]]
        assert ("stored" in line) == claim["stored"] == (claim["id"] == "adaptive-gain")
        assert claim["verdict"] in legend and claim["basis"] in legend
    long = "".join(cli(*chosen, "--verbose").out.split())
    for evidence in ("".join(claim["evidence"].split()) for claim in claims):
        assert evidence in long and evidence not in "".join(short.split())


def test_the_help_names_every_key_of_a_claim(cli):
    (claim,) = cli("verify", "--only", "adaptive-gain", "--json").json["claims"]
    words = re.findall(r"\w+", cli("verify", "--help").out)
    assert "notes" in claim and claim.keys() <= set(words)


def test_a_users_folder_replaces_the_shipped_results(cli, tmp_path):
    only = ("verify", "--only", "table-1", "--json")
    (claim,) = cli(*only, "--studies", tmp_path).json["claims"]
    assert (claim["verdict"], claim["basis"], claim["stored"]) == ("not_run", None, False)
    released = Path(__file__).parents[3] / "docs" / "results"
    assert cli(*only, "--studies", released).json == cli(*only).json


def test_what_an_untrained_network_also_meets_is_marked():
    plain = Finding(Verdict.CONFIRMED, "It holds.")
    rows = [Row(CLAIMS[0], plain), Row(CLAIMS[0], replace(plain, untrained_too=True))]
    assert ["untrained too" in row.marks for row in rows] == [False, True]
    assert [row.to_dict().get("untrained_too") for row in rows] == [None, True]
    assert ("untrained too", 1) in [line[:2] for line in ledger_of(rows).key().rows]


def test_a_note_that_two_claims_share_is_written_once(tmp_path):
    finding = Finding(Verdict.CONFIRMED, "It holds.", notes={"Setting": "There are 8 seeds."})
    ledger = ledger_of([Row(replace(one, figure=lambda *_: None), finding) for one in CLAIMS[:2]])
    ledger.save(tmp_path, "")
    written = [(tmp_path / name).read_text("utf-8") for name in ("report.html", "claims.md")]
    for text in (*written, str(replace(ledger, verbose=True))):
        assert text.count("8 seeds") == text.count(f"As for {CLAIMS[0].id}.") == 1
    rows = json.loads((tmp_path / "claims.json").read_text("utf-8"))["claims"]
    assert [row["notes"] for row in rows] == [finding.notes] * 2


def test_a_table_and_a_late_change_show_in_every_form(tmp_path):
    claim = replace(CLAIMS[0], exploratory="A task was dropped.", figure=lambda *_: None)
    table = Table.of_numbers(["task", "gain"], [["parity", "+1.25"]])
    ledger = ledger_of([Row(claim, Finding(Verdict.CONFIRMED, "It holds.", table=table))])
    ledger.save(tmp_path, "")
    short, long = (str(replace(ledger, verbose=verbose)) for verbose in (False, True))
    page, manual = ((tmp_path / name).read_text("utf-8") for name in ("report.html", "claims.md"))
    assert "range, exploratory" in short and "+1.25" not in short
    for text in (long, page, manual):
        assert "+1.25" in text and "Exploratory" in text and "A task was dropped." in text
        assert text.count("Bonferroni") == 1
    (row,) = json.loads((tmp_path / "claims.json").read_text("utf-8"))["claims"]
    assert row["exploratory"] == "A task was dropped."
    assert row["table"] == {"headers": ["task", "gain"], "rows": [["parity", "+1.25"]]}
