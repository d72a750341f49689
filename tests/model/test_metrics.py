"""F1 and EM."""

import pytest

from harness.model.languages import unspaced_language
from harness.model.metrics import score_answer


@pytest.mark.parametrize(
    ("prediction", "golds", "expected"),
    [
        ("The Eiffel  Tower!", ["eiffel tower"], (100, 100)),
        ("tower of Paris", ["a tower", "Paris tower"], (80, 0)),
        ("very very tall", ["very tall tall"], (200 / 3, 0)),
        ("long-term", ["long- term"], (0, 0)),
        ("“Paris”", ["Paris"], (0, 0)),
        ("the", ["a"], (0, 100)),
        (None, ["the"], (0, 0)),
    ],
)
def test_f1_and_em_are_those_of_mrqa(prediction, golds, expected):
    assert score_answer(prediction, golds) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("language", "prediction", "gold", "f1"),
    [
        ("zh", "1987年 春", "1987年", 80),
        ("ko", "서울에서", "서울", 200 / 3),
        ("th", "กรุงเทพ", "กรุง", 800 / 11),
        ("ja", "「東京」です", "東京", 200 / 3),
        ("de", "„die Mühle“", "Mühle", 100),
        ("es", "¿los molinos?", "molinos", 100),
        ("fr", "«a vu»", "vu", 200 / 3),
        ("mul", "the 東京 tower", "東京", 80),
    ],
)
def test_other_languages_follow_mlqas_rules(language, prediction, gold, f1):
    assert score_answer(prediction, [gold], language)[0] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("passage", "language"),
    [
        ("该公司于 1998 年在 California 成立。", "zh"),
        ("서울은 대한민국의 수도이다.", "ko"),
        ("東京は首都です。", "ja"),
        ("กรุงเทพเป็นเมืองหลวง", "th"),
        ("Beijing (北京) is the capital of China.", None),
        ("Ольховка опустела.", None),
    ],
)
def test_a_passage_without_spaces_is_known_by_its_script(passage, language):
    assert unspaced_language(passage) == language
