import csv
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fairloop
from fairloop.cli.terminal import show_result

HOSTILE = ["</script><b>x", "[red]", "50%_&", "=1+1"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="module")
def loop(small, tmp_path_factory):
    plays = small["plays"].assign(user="secret-" + small["plays"].user.astype(str))
    return fairloop.simulate(
        **small | {"plays": plays}, rounds=3, stop_after=1, seeds=2, output=tmp_path_factory.mktemp("loop")
    )


@pytest.fixture(scope="module")
def hostile(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    labels = small["labels"].assign(kind=HOSTILE * 50, name=HOSTILE[::-1] * 50)
    lists = fairloop.recommend(**small, n=30).lists
    recs = dict.fromkeys(HOSTILE[:3], lists)
    lists.to_csv(folder / "=1+1.csv")
    options = {"attribute": "kind", "promote": HOSTILE[0], "strategy": "target:=1+1=0.4", "output": folder / "out"}
    return fairloop.audit(small["plays"], recs=[recs, folder / "=1+1.csv"], labels=labels, **options)


def opened(browser, result, width=1400):
    page, problems = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("console", lambda message: problems.append(message.text) if message.type in ("error", "warning") else None)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: None if request.url.endswith("report.html") else problems.append(request.url))
    page.goto((result.folder / "report.html").as_uri())
    page.wait_for_selector("body[data-drawn]")
    assert problems == []
    return page


@pytest.mark.parametrize("width", [400, 1400])
def test_every_chart_draws_and_fits_the_page(browser, loop, width):
    page = opened(browser, loop, width)
    drawn = page.eval_on_selector_all(
        ".chart",
        "all => all.map(c => [c.querySelectorAll('.role-mark path').length, "
        "c.querySelector('svg').width.baseVal.value])",
    )
    assert len(drawn) == len(list((loop.folder / "figures").glob("*.pdf"))) == 20
    assert all(marks > 2 and 250 < wide <= width for marks, wide in drawn)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.pdf().startswith(b"%PDF")


def test_the_legend_toggles_and_marks_have_tooltips(browser, loop):
    page = opened(browser, loop)
    for name, series in (("exposure-female-by-round", "balanced"), ("groups", "male"), ("trade-off", "shift:7")):
        chart = page.locator(f"[data-name={name}]")
        faint = chart.locator(".role-mark path[opacity='0.06']")
        for hidden in True, False:
            chart.locator(".role-legend-label").get_by_text(series, exact=True).click(force=True)
            page.wait_for_timeout(100)
            assert (faint.count() > 0) == hidden
    page.locator("[data-name=groups] .role-mark path").first.hover()
    assert "Catalogue" in page.inner_text("#vg-tooltip-element")


def test_users_text_stays_text_in_the_page_and_the_notebook(browser, hostile):
    page = opened(browser, hostile)
    page.locator("[data-name=groups] .role-mark path").first.hover()
    notebook = browser.new_page()
    notebook.set_content(hostile._repr_html_())
    assert notebook.eval_on_selector_all("img", "all => all.filter(i => i.naturalWidth > 300).length") == 8
    for shown in page, notebook:
        assert all(text in shown.inner_text("body") for text in HOSTILE)
        assert "x" not in shown.locator("b").all_inner_texts()
    assert set(page.locator("[data-name=groups] .role-legend-label").all_text_contents()) == set(HOSTILE)


def test_users_text_stays_text_in_the_terminal_tables_and_figures(hostile, capsys):
    show_result(hostile)
    printed = capsys.readouterr().out
    assert all(f"Recommender: {text}" in printed for text in HOSTILE)
    cells = {
        cell
        for file in hostile.folder.glob("*.csv")
        for row in csv.reader(file.read_text().splitlines())
        for cell in row
    }
    assert "'=1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert set(hostile.metrics.model) == set(HOSTILE) < set(hostile.metrics.group)
    assert set(HOSTILE) <= set(ElementTree.parse(hostile.folder / "figures/red-groups.svg").getroot().itertext())


def test_no_file_holds_a_listeners_id_without_export(loop):
    files = [file for file in loop.folder.rglob("*") if file.is_file()]
    assert len(files) > 60
    assert not any(b"secret-" in file.read_bytes() for file in files)


def test_the_report_is_drawn_again_from_the_folder_alone(loop, cli, here):
    shutil.copytree(loop.folder, "copy", ignore=shutil.ignore_patterns("report.html", "figures"))
    cli("report copy")
    assert Path("copy/report.html").read_bytes() == (loop.folder / "report.html").read_bytes()
    for suffix, magic in ("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<svg"):
        assert Path(f"copy/figures/als-trade-off.{suffix}").read_bytes().startswith(magic)


def test_the_commands_on_the_page_run(browser, files, cli):
    cli(f"recommend {files} -n 30 -o 'my $lists.csv'")
    cli(
        "audit plays.csv --labels labels.csv --recs 'my $lists.csv' --strategy target:0.4 --k 3,5 --promote "
        "female --no-figures -o out"
    )
    repeat, apply = opened(browser, fairloop.open_run(Path("out").resolve())).locator("pre").all_inner_texts()
    cli(shlex.join(shlex.split(repeat)[1:]))
    assert Path("NEW_FOLDER/metrics.csv").read_bytes() == Path("out/metrics.csv").read_bytes()
    assert "Exposure of women in the top 10: 40.0%" in cli(apply.removeprefix("fairloop "))


@pytest.mark.parametrize("odd", ["\x01", "\uffff", "\\b\x08"])
def test_a_control_character_in_a_group_is_drawn(here, odd):
    labels = pd.DataFrame({"item": ["a", "b"], "label": [f"in{odd}die", "major"]})
    recs = pd.DataFrame({"user": 1, "item": ["b", "a"]})
    options = {"attribute": "label", "promote": f"in{odd}die", "strategy": (), "frontier": False}
    assert "data:image/svg" in fairloop.audit(recs=recs, labels=labels, **options)._repr_html_()
