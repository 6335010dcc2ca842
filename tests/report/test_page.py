import csv
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import fairloop
from benchmarks import logs, quality
from fairloop.cli.terminal import show_result
from tests.report.scripts import MEASURE, POINTS, SMALLEST_TEXT, UNFOLD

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
        **small | {"plays": plays},
        strategy=["shift:7", "target:0.5"],
        rounds=3,
        stop_after=1,
        seeds=2,
        output=tmp_path_factory.mktemp("loop"),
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


def opened(browser, result, width=1280, unfolded=False, **options):
    page, problems = browser.new_page(viewport={"width": width, "height": 800}, **options), []
    page.on("console", lambda message: problems.append(message.text) if message.type in ("error", "warning") else None)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: None if request.url.endswith("report.html") else problems.append(request.url))
    page.goto((result.folder / "report.html").as_uri())
    page.wait_for_selector("body[data-drawn]")
    if unfolded:
        page.evaluate(UNFOLD)
    assert problems == []
    return page


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_answers_and_their_chart_are_on_the_first_screen_and_the_navigation_stays(browser, loop):
    page = opened(browser, loop)
    for box in page.locator("#answers").bounding_box(), page.locator("[data-name=answers]").bounding_box():
        assert 0 < box["y"] < box["y"] + box["height"] < 800
    page.click("nav >> text=Next steps")
    assert (page.locator("nav").bounding_box()["y"], page.evaluate("scrollY") > 1000) == (0, True)


def test_in_print_all_text_has_eight_points_and_no_command_is_left(browser, loop):
    page = opened(browser, loop)
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate(SMALLEST_TEXT) >= 8
    assert "fairloop simulate" not in page.inner_text("main")
    assert "are simulated, not observed" in page.inner_text("#method")


def test_the_followed_strategys_gainers_and_losers_are_given_by_group(browser, loop):
    women = opened(browser, loop).locator("#strategies .movers").first.inner_text()
    rows = loop.artist_exposure.query("strategy == 'target:0.5' and seed == 0 and group == 'female'")
    change = (rows.value - rows.none).set_axis(rows.name)
    assert women.startswith(f"Women\n{(change > 1e-12).sum()} gain, and {(change < -1e-12).sum()} lose.")
    assert women.partition("Gain most")[2].split("\n")[1].startswith(change.idxmax())


@pytest.mark.parametrize("width", [320, 390, 1280])
@pytest.mark.slow
def test_every_chart_draws_and_nothing_is_cut_off(browser, loop, hostile, width):
    for result in loop, hostile:
        page = opened(browser, result, width, unfolded=True)
        charts, too_wide = page.evaluate(MEASURE)
        assert len(charts) == len(list((result.folder / "figures").glob("*.pdf")))
        assert all(marks > 1 and 250 < wide <= width for marks, wide in charts)
        assert too_wide == []


def test_all_along_a_line_the_pointer_is_answered_in_words_and_never_by_a_hidden_series(browser, loop):
    page = opened(browser, loop)
    figure = page.locator("[data-name=exposure-female-by-round]")

    def along(strategy):
        figure.scroll_into_view_if_needed()
        first, second = figure.evaluate(POINTS, strategy)[:2]
        for part in np.linspace(0, 1, 9):
            page.mouse.move(*(np.array(first) * (1 - part) + np.array(second) * part))
            yield page.inner_text("#tooltip") if page.is_visible("#tooltip") else ""

    assert all(
        re.match(r"Strategy target:0.5\nLists as shown\nRound [01]\nExposure@10", text) for text in along("target:0.5")
    )
    figure.get_by_role("button", name="target:0.5").click()
    page.wait_for_function("!document.querySelector('[data-name=exposure-female-by-round] path[stroke=\"#44aa99\"]')")
    assert all(text.startswith("Strategy ") and "target" not in text for text in along("none"))


def test_a_tap_shows_a_value_inside_the_screen_and_another_takes_it_away(browser, loop):
    page = opened(browser, loop, 320, has_touch=True)
    page.touchscreen.tap(*middle(page.locator("[data-name=groups] g[class*=pointed] > *").last))
    box = page.locator("#tooltip").bounding_box()
    assert "Group unlabelled" in page.inner_text("#tooltip")
    assert 0 <= box["x"] < box["x"] + box["width"] <= 320
    page.touchscreen.tap(*middle(page.locator("#groups h2")))
    assert not page.is_visible("#tooltip")


def test_a_keyboard_reaches_the_legend_and_the_values(browser, loop):
    page = opened(browser, loop)
    figure = page.locator("[data-name=groups]")
    bars, count = figure.locator("g[class*=pointed] > *"), figure.locator("g[class*=pointed] > *").count()
    figure.get_by_role("button").last.focus()
    page.keyboard.press("Space")
    expect(bars).to_have_count(count - 3)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(figure.locator("tbody tr")).to_have_count(count)
    assert f"Exposure\tfemale\t{quality.value(loop, 'exposure_of_all', 'female', round=0):.1%}" in figure.inner_text()


def test_the_page_alone_names_artists_to_label_and_gives_their_files(browser, loop, tmp_path):
    page = opened(browser, loop)
    assert loop.to_label.name[0] in page.inner_text("#next")
    with page.expect_download() as started:
        page.click("a[download='label-sample.csv']")
    started.value.save_as(tmp_path / "got.csv")
    assert (tmp_path / "got.csv").read_bytes() == (loop.folder / "label-sample.csv").read_bytes()


def test_a_log_gets_its_segments_and_its_trend_and_no_round(browser, small, tmp_path):
    log = logs.generated_log(small["labels"], 300, 1500, 0, gap=0.1)
    result = fairloop.audit(
        recs=log, labels=small["labels"], list_id="request", by=["surface", "date"], output=tmp_path, figures=False
    )
    page = opened(browser, result, unfolded=True)
    assert {"by-surface", "trend-date", "breadth"} <= {
        one.get_attribute("data-name") for one in page.locator("figure").all()
    }
    assert "In surface “radio”, women get" in page.inner_text("#answers")
    assert not re.search(r"\bround\b|nan\b", page.inner_text("main"))


def test_a_run_of_format_1_gets_the_new_page(browser, released):
    for folder in "audit", "loop":
        (result := fairloop.open_run(Path(folder).resolve())).write_report(figures=False)
        assert "What to do" in opened(browser, result).inner_text("#answers")


def test_users_text_stays_text_in_the_page_and_the_notebook(browser, hostile):
    page = opened(browser, hostile, unfolded=True)
    page.mouse.move(*middle(page.locator("[data-name=groups] g[class*=pointed] > *").first))
    notebook = browser.new_page()
    notebook.set_content(hostile._repr_html_())
    assert notebook.eval_on_selector_all("img", "all => all.filter(i => i.naturalWidth > 300).length") == 2
    assert HOSTILE[0] in page.inner_text("#tooltip")
    for shown in page, notebook:
        assert all(text in shown.inner_text("body") for text in HOSTILE)
        assert "x" not in shown.locator("b").all_inner_texts()
    assert set(page.locator("#groups .legend button").all_text_contents()) == set(HOSTILE)


def test_users_text_stays_text_in_the_terminal_tables_and_figures(hostile, capsys):
    show_result(hostile)
    printed = capsys.readouterr().out
    assert all(f"\n{text} " in printed for text in HOSTILE)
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
    assert len(files) > 50
    assert not any(b"secret-" in file.read_bytes() for file in files)


@pytest.mark.slow
def test_the_report_is_drawn_again_from_the_folder_alone(loop, cli, here):
    shutil.copytree(loop.folder, "copy", ignore=shutil.ignore_patterns("report.html", "figures"))
    cli("report copy")
    assert Path("copy/report.html").read_bytes() == (loop.folder / "report.html").read_bytes()
    for suffix, magic in ("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<svg"):
        assert Path(f"copy/figures/als-trade-off.{suffix}").read_bytes().startswith(magic)


def test_the_commands_on_the_page_run(browser, files, cli):
    pd.read_csv("labels.csv").fillna({"gender": "band"}).to_csv("labels.csv", index=False)
    cli(f"recommend {files} -n 30 -o 'my $lists.csv'")
    cli(
        "audit plays.csv --labels labels.csv --recs 'my $lists.csv' --strategy target:0.4 --k 3,5 --promote "
        "female --no-figures -o out"
    )
    apply, repeat = opened(browser, fairloop.open_run(Path("out").resolve())).locator("pre").all_inner_texts()
    cli(shlex.join(shlex.split(repeat)[1:]))
    assert Path("out/again/metrics.csv").read_bytes() == Path("out/metrics.csv").read_bytes()
    assert "Exposure of women in the top 10: 40.0%" in cli(apply.removeprefix("fairloop "))


@pytest.mark.parametrize("odd", ["\x01", "\uffff", "\\b\x08"])
def test_a_control_character_in_a_group_is_drawn(here, odd):
    labels = pd.DataFrame({"item": ["a", "b"], "label": [f"in{odd}die", "major"]})
    recs = pd.DataFrame({"user": 1, "item": ["b", "a"]})
    options = {"attribute": "label", "promote": f"in{odd}die", "strategy": (), "frontier": False}
    assert "data:image/svg" in fairloop.audit(recs=recs, labels=labels, **options)._repr_html_()


def test_the_command_for_a_model_of_fairloop_runs(browser, files, cli):
    pd.read_csv("labels.csv").fillna({"gender": "band"}).to_csv("labels.csv", index=False)
    cli(f"audit {files} --model als --goal 'female>=0.4' --no-frontier --no-figures -o out")
    page = opened(browser, fairloop.open_run(Path("out").resolve()))
    assert re.fullmatch(r"Who gets the exposure in plays.csv, \d{4}-\d\d-\d\d", page.title())
    assert "Exposure of women in the top 10: 40." in cli(
        page.locator("pre").first.inner_text().removeprefix("fairloop ")
    )
