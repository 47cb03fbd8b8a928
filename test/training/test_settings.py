import pytest

from ctx_verifier import InputError, Settings


def test_plain_values_become_nested_settings():
    settings = Settings.from_mapping({"method": "mrf", "without": ["layout"], "mrf": {"beta": 2}})
    assert (settings.method, list(settings.without), settings.mrf.beta) == ("mrf", ["layout"], 2)
    assert settings.cautious == Settings().cautious


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"metod": "mrf"}, "metod"),
        ({"method": ["mrf"]}, "method"),
        ({"protocol": "waymo"}, "waymo"),
        ({"max_recall_loss": "1%"}, "max_recall_loss"),
        ({"max_recall_loss": 1}, "max_recall_loss"),
        ({"history": "no"}, "history"),
        ({"without": "layout"}, "list"),
        ({"without": ["colour"]}, "colour"),
        ({"score_scale": "decibel"}, "decibel"),
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"jobs": 0}, "jobs"),
        ({"mrf": None}, "mrf"),
        ({"mrf": {"bta": 1}}, "bta"),
        ({"cautious": {"relations": "RF4"}}, "RF4"),
    ],
)
def test_a_bad_setting_is_named(values, named):
    with pytest.raises(InputError, match=named):
        Settings.from_mapping(values)
