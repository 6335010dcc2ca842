import json

import pytest

from fairloop.report import converter

SPECS = [
    json.dumps(
        {"data": {"values": [{"x": text}]}, "mark": "text", "encoding": {"text": {"field": "x"}}}, ensure_ascii=False
    )
    for text in ("Björk", "宇多田\u2028ヒカル")
]


def test_a_helper_draws_what_this_process_would(monkeypatch):
    here = list(converter.to_svgs(SPECS))
    assert "Björk" in here[0]
    monkeypatch.setattr(converter, "to_svg", None)
    with converter.helper():
        assert list(converter.to_svgs(SPECS)) == list(converter.to_svgs(SPECS)) == here


def test_a_chart_that_stops_the_helper_gives_its_own_error_and_the_next_is_still_drawn():
    with converter.helper():
        with pytest.raises(ValueError, match="conversion failed"):
            list(converter.to_svgs([SPECS[0], '{"mark": "none such"}']))
        assert "Björk" in next(converter.to_svgs(SPECS))
