from dataclasses import replace
from xml.etree import ElementTree

from stavemill.formats import read_bytes
from stavemill.formats.editing import read_source, spliced
from stavemill.formats.musicxml.passages import cut_musicxml, musicxml_passage
from stavemill.score import ChordSymbol, parse_chord
from stavemill.score.score import SourceFile
from tests.formats.own_files import song


def test_a_passage_opens_with_the_clef_and_signatures_in_force():
    (measure,) = ElementTree.fromstring(musicxml_passage(song(), range(5, 6))).iter("measure")
    assert measure.get("number") == "4"
    assert list(measure.find("attributes").itertext()) == ["1", "-1", "4", "4", "C", "3"]


def test_a_passage_shows_a_repeated_bar_once():
    measures = ElementTree.fromstring(musicxml_passage(song(), range(1, 5))).iter("measure")
    assert [measure.get("number") for measure in measures] == ["1", "2", "3"]


def test_cutting_leaves_no_tie_slur_or_hairpin_without_its_end():
    data = song().decode()
    for word, kind in (("word3", "start"), ("word4", "stop")):
        marks = f'<tie type="{kind}"/><notations><tied type="{kind}"/><slur type="{kind}"/></notations>'
        wedge = "crescendo" if kind == "start" else kind
        hairpin = f'<direction><direction-type><wedge type="{wedge}"/></direction-type></direction>'
        lyric = f"<lyric><text>{word}</text></lyric></note>"
        data = data.replace(lyric, marks + lyric + hairpin, 1)

    def tags(n_played):
        return {each.tag for each in ElementTree.fromstring(cut_musicxml(data.encode(), n_played)).iter()}

    assert tags(6) - tags(5) == {"tie", "notations", "tied", "slur", "direction", "direction-type", "wedge"}


def test_a_new_chord_symbol_is_written_as_a_transposing_player_reads_it():
    clarinet = (
        b"<transpose><diatonic>-1</diatonic><chromatic>-2</chromatic></transpose></attributes><harmony>"
    )
    own = read_source(SourceFile("song.xml", song().replace(b"</attributes><harmony>", clarinet)))
    chords = (*own.chords, ChordSymbol(19 * own.resolution, parse_chord("Eb7")))
    data = spliced(replace(own, chords=chords).with_source(own.source)).data
    assert read_bytes(data, "").chords == chords
    assert ElementTree.fromstring(data).findtext("part/measure[3]/harmony/root/root-step") == "F"
