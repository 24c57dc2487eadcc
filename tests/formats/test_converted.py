"""**kern and MEI, and the formats that are not read."""

import re

import pytest

from stavemill.common import StavemillError
from stavemill.formats import ScoreError, read_bytes
from stavemill.formats.sniffing import sniff
from stavemill.pipeline.convert import convert
from tests.pipeline.building.corpora import by_path, quick_build
from tests.scraper.musescore import write_files

KERN = """!!!COM: Able, Ann
!!!OTL: Gruß
**kern\t**kern
*clefF4\t*clefG2
*k[f#]\t*k[f#]
*M3/4\t*M3/4
4G\t4d
=1\t=1
2.C\t4f#
.\t[2g
=2\t=2
2D\t2g]
=:|!\t=:|!
*-\t*-
"""
MEI = """<?xml version="1.0" encoding="UTF-8"?>
<mei xmlns="http://www.music-encoding.org/ns/mei" meiversion="5.0">
<meiHead><fileDesc><titleStmt><title>Air</title></titleStmt><pubStmt/></fileDesc></meiHead>
<music><body><mdiv><score>
<scoreDef meter.count="3" meter.unit="4"><staffGrp><staffDef n="1" lines="5" clef.shape="G" clef.line="2"/></staffGrp>
</scoreDef><section>
<measure n="0" metcon="false"><staff n="1"><layer n="1"><note pname="d" oct="4" dur="4"/></layer></staff></measure>
<measure n="1"><staff n="1"><layer n="1">
<note pname="f" oct="4" dur="4" accid="s"/><chord dur="2"><note pname="g" oct="4"/><note pname="b" oct="4"/></chord>
</layer></staff></measure>
</section></score></mdiv></body></music></mei>
"""


def notes(score):
    return sorted(
        zip(score.onset / score.resolution, score.duration / score.resolution, score.pitch, strict=True)
    )


@pytest.mark.parametrize("data", [KERN.encode(), KERN.replace("\n", "\r\n").encode("utf-8-sig")])
def test_kern_keeps_its_pickup_tie_and_repeat(data):
    once = [(0, 1, 55), (0, 1, 62), (1, 1, 66), (1, 3, 48), (2, 4, 67), (4, 2, 50)]
    score = read_bytes(data, "any name")
    assert notes(score) == once + [(onset + 6, *rest) for onset, *rest in once]
    assert (score.title, score.composer, score.keys[0].fifths) == ("Gruß", "Able, Ann", 1)


@pytest.mark.parametrize(("order", "is_warned"), [("A,A,B", False), ("I,A,A1,A,A2", True)])
def test_endings_that_only_the_order_of_sections_gives_are_warned_of(order, is_warned):
    score = read_bytes(KERN.replace("*clefF4", f"*>[{order}]\t*>[{order}]\n*clefF4").encode(), "a.krn")
    assert ("endings_not_converted" in score.warnings) == is_warned


def test_music21s_stand_ins_are_no_title_or_composer():
    score = read_bytes(KERN[KERN.index("**") :].encode(), "a.krn")
    assert not score.title and not score.composer


@pytest.mark.parametrize("name", ["a.mei", "a.xml"])
def test_mei(name):
    score = read_bytes(MEI.encode(), name)
    assert notes(score) == [(0, 1, 62), (1, 1, 66), (2, 2, 67), (2, 2, 71)]
    assert score.title == "Air" and not score.composer and "notes_not_converted" not in score.warnings


@pytest.mark.parametrize(
    "markup",
    [
        "<supplied><unclear>{right}</unclear></supplied>",
        "<app><rdg>{wrong}</rdg><lem>{right}</lem></app>",
        "<app><rdg>{right}</rdg><rdg>{wrong}</rdg></app>",
        "<choice><sic>{wrong}</sic><corr>{right}</corr></choice>",
        "<subst><del>{wrong}</del><add>{right}</add></subst>",
    ],
)
def test_mei_gives_the_editors_reading(markup):
    right, wrong = '<note pname="f" oct="4" dur="4" accid="s"/>', '<note pname="c" oct="4" dur="4"/>'
    score = read_bytes(MEI.replace(right, markup.format(right=right, wrong=wrong)).encode(), "a.mei")
    assert notes(score) == notes(read_bytes(MEI.encode(), "a.mei"))
    assert "notes_not_converted" not in score.warnings


@pytest.mark.parametrize(
    ("on_staff", "in_staff", "in_group"),
    [
        ('key.sig="2s" label="Viola" meter.count="3" meter.unit="4"', "", ""),
        ('keysig="2s" meter.count="3" meter.unit="4"', "<label><rend>Viola</rend> I</label>", ""),
        ("", '<keySig sig="2s"/><meterSig count="3" unit="4"/>', "<label>Viola</label>"),
    ],
)
def test_each_version_of_mei_gives_its_key_meter_and_instrument(on_staff, in_staff, in_group):
    staves = f'<staffGrp>{in_group}<staffDef n="1" lines="5" {on_staff}>{in_staff}</staffDef></staffGrp>'
    score = read_bytes(re.sub("<scoreDef.*</staffGrp>", f"<scoreDef>{staves}", MEI).encode(), "a.mei")
    assert (score.keys[0].fifths, score.meters[-1].numerator, score.tracks[0].program) == (2, 3, 41)


@pytest.mark.parametrize(("attributes", "lowest"), [("", 62), ('trans.semi="-3" trans.diat="-2"', 59)])
@pytest.mark.parametrize("clarinet", ["<label>Clarinet</label>", '<instrDef midi.instrnum="71"/>'])
def test_mei_is_transposed_only_as_it_says(clarinet, attributes, lowest):
    text = MEI.replace('clef.line="2"/>', f'clef.line="2" {attributes}>{clarinet}</staffDef>')
    score = read_bytes(text.encode(), "a.mei")
    assert (score.pitch.min(), score.tracks[0].program) == (lowest, 71)


def test_an_mei_staff_with_no_name_is_transposed_too():
    text = MEI.replace('clef.line="2"', 'clef.line="2" trans.semi="-3" trans.diat="-2"')
    assert read_bytes(text.encode(), "a.mei").pitch.min() == 59


def test_kern_is_at_sounding_pitch_whatever_the_instrument():
    score = read_bytes(KERN.replace("*clefF4", "*Icor\t*Iclars\n*clefF4").encode(), "a.krn")
    assert notes(score) == notes(read_bytes(KERN.encode(), "a.krn"))


def test_a_kern_title_may_spell_its_letters_as_html_does():
    assert (
        read_bytes(KERN.replace("Gruß", "W&auml;lder &not Gru&szlig;").encode(), "a.krn").title
        == "Wälder &not Gruß"
    )


def test_notes_that_music21_passes_over_are_warned_of():
    hidden = re.sub('<note pname="f".*?/>', r"<bTrem>\g<0></bTrem>", MEI)
    score = read_bytes(hidden.encode(), "a.mei")
    assert len(score) == 3 and "notes_not_converted" in score.warnings


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        (MEI[:500], "a.mei", "not_converted"),
        (MEI.replace("<mei ", '<!DOCTYPE mei [<!ENTITY a "b">]><mei '), "a.mei", "xml_entities"),
        ("**text\nla\n*-\n", "a.krn", "not_a_score"),
        (KERN + KERN, "a.krn", "several_tunes"),
        (KERN + "!!\n" * 6_000_000, "a.krn", "too_large"),
        ("PK\3\4", "a.gp", "unsupported_format"),
    ],
    ids=range(6),
)
def test_refusals(text, name, reason):
    with pytest.raises(ScoreError) as refusal:
        read_bytes(text.encode(), name)
    assert (refusal.value.reason, refusal.value.name) == (reason, name)


def test_prose_about_kern_is_no_score():
    assert sniff(b"# Chorales\n\nIn the **kern format.\n") is None


def test_a_build_reads_both_and_names_a_format_that_it_does_not(tmp_path):
    write_files(
        tmp_path, {"scores/a.krn": KERN, "scores/b.mei": MEI, "scores/tabs/c.GP5": "FICHIER GUITAR PRO"}
    )
    remedy = "Guitar Pro files are not read. Convert with MuseScore"
    assert remedy in str(quick_build(tmp_path / "scores", tmp_path / "out", keep="all"))
    assert by_path(tmp_path / "out", "n_notes") == {"a.krn": 12, "b.mei": 4}
    with pytest.raises(StavemillError, match=remedy):
        quick_build(tmp_path / "scores/tabs", tmp_path / "other")
    with pytest.raises(StavemillError, match=remedy):
        convert([tmp_path / "scores/tabs"], "midi", tmp_path / "converted")
