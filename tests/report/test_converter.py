import json

import pytest

from fairloop.report.drawing import converter

SPECS = [
    json.dumps(
        {"data": {"values": [{"x": text}]}, "mark": "text", "encoding": {"text": {"field": "x"}}}, ensure_ascii=False
    )
    for text in ("Björk", "宇多田\u2028ヒカル")
]


def test_a_helper_draws_what_this_process_would(monkeypatch):
    here = [svg for svg, _ in converter.convert(SPECS)]
    assert "Björk" in here[0]
    monkeypatch.setattr(converter, "to_svg", None)
    with converter.helper():
        for _ in range(2):
            svgs, pdfs = zip(*converter.convert(SPECS), strict=True)
            assert list(svgs) == here
            assert all(pdf.startswith(b"%PDF") for pdf in pdfs)


def test_a_chart_that_stops_the_helper_gives_its_own_error_and_the_next_is_still_drawn():
    with converter.helper():
        with pytest.raises(ValueError, match="conversion failed"):
            list(converter.convert([SPECS[0], '{"mark": "none such"}']))
        assert "Björk" in next(converter.convert(SPECS))[0]


def test_the_helper_writes_the_pages_script_before_it_draws(tmp_path):
    with converter.helper():
        converter.bundle_meanwhile(tmp_path / "vega.js")
        assert "Björk" in next(converter.convert(SPECS))[0]
        assert "vegaEmbed" in (tmp_path / "vega.js").read_text(encoding="utf-8")
