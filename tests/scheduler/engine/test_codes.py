import pytest

from scheduler.engine import ReasonCode, codes


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(codes, "_registry", codes._registry.copy())


@pytest.mark.parametrize(
    ("code", "place", "sentence"),
    [
        ("resources", "third", "It is third in line, but some {words}."),
        ("resources", "", "It cannot start: some {words}."),
        ("held", "", "It is some {words}."),
        ("dependency", "", "Some {words}."),
        ("quota", "", "It cannot start: some {words}."),
        ("error", "first", "It is first in line, but waits: some {words}."),
        ("unknown", "first", "It is first in line, but waits: some {words}."),
        ("unknown", "", "It cannot start: some {words}."),
    ],
)
def test_a_code_makes_a_sentence_of_a_message(code, place, sentence):
    assert codes.get(code).describe("some {words}", place) == sentence


def test_an_unknown_code_gets_a_label_from_its_name_and_stays_unregistered():
    assert codes.get("no_licence") == ReasonCode("no_licence", "No licence")
    assert "no_licence" not in [each.code for each in codes.all_codes()]


def test_a_site_can_add_a_code_and_reword_one_of_ours():
    added, reworded = ReasonCode("licence", "No licence", transient=True), ReasonCode("held", "Off")
    codes.register(added, reworded)
    assert (codes.get("licence"), codes.get("held")) == (added, reworded)
    assert added in codes.all_codes()


@pytest.mark.parametrize("sentence", ["{mesage}", "{}", "{message", "{message.text}"])
def test_a_sentence_that_cannot_be_filled_in_is_refused_at_registration(sentence):
    with pytest.raises(ValueError, match="reason code licence may hold only"):
        codes.register(ReasonCode("licence", "No licence", sentence=sentence))
