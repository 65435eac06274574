"""The page as a reader uses it, in Chromium."""

import base64
import csv
import io
import itertools
import re
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect, sync_playwright
from ruamel.yaml import YAML

from dgbench.harness.core.index import Candidate
from dgbench.harness.core.records import GalleryRow, ModelCard
from dgbench.harness.reporting.api import render

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""
TARGETS = ("art_painting", "cartoon", "photo", "sketch")
SVG = "{http://www.w3.org/2000/svg}"
expect.set_options(timeout=60_000)  # a busy machine draws slowly


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS.split())


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a study's page. It must raise no error, and ask for nothing but itself."""
    context, file = browser.new_context(has_touch=True), tmp_path / "report.html"
    context.grant_permissions(["clipboard-read"])
    page, problems = context.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)  # where a breach of its security policy shows
    page.on("request", lambda one: one.url.startswith(file.as_uri()) or problems.append(one.url))

    def open_page(study, **options):
        file.write_text(render(study.folder, format="html", **options), "utf-8")
        page.goto(file.as_uri())
        page.wait_for_function("() => window.vegaEmbed")
        return page

    yield open_page
    context.close()
    assert not problems


@pytest.fixture
def three(study):
    for label, mean in {"ERM": 60, "CORAL": 80, "Mixup": 70}.items():
        study.row(
            label, {name: [mean + i, mean + 1 + i, mean - 1] for i, name in enumerate(TARGETS)}
        )
    return study


def shown(page, selector):
    return page.locator(selector).locator("visible=true")


def labels(page, card):
    return shown(page, f"{card} tbody th").all_text_contents()


def sort_by(page, card, heading):
    shown(page, card).get_by_role("button", name=heading).click()


def chart(page, card):
    """The card's first chart, which is drawn once it comes into view."""
    (figure := shown(page, f"{card} figure").first).scroll_into_view_if_needed()
    expect(figure.locator("svg")).to_be_visible()
    return figure


def expect_rows(page, methods):
    names = chart(page, ".difference").locator(".role-axis-label").last.locator("text")
    expect(names).to_have_text(methods)


def lines(figure, attribute):
    paths = figure.locator(".mark-line path")
    return paths.evaluate_all("(all, name) => all.map(e => e.getAttribute(name))", attribute)


def key(figure):
    return figure.locator(".role-legend-label text")


def style(locator, name, part=None):
    return locator.evaluate("(e, [name, part]) => getComputedStyle(e, part)[name]", [name, part])


def copied(page, card, button):
    (pressed := shown(page, card).get_by_role("button", name=button)).click()
    expect(pressed).to_have_class("done")
    return page.evaluate("navigator.clipboard.readText()")


def test_users_text_stays_text_and_sorts(visit, hostile):
    hostile.row("Missing", {"=1+1": [None]}).row("Low", {"=1+1": [9]})
    page = visit(hostile)
    assert page.title().startswith("<script>") and page.locator("body script").count() == 1
    expect(key(curves := chart(page, ".curves"))).to_have_count(10)
    assert set(hostile.labels) <= set(key(curves).all_text_contents())
    chart(page, ".difference").locator(".mark-symbol path").nth(5).hover()
    expect(page.locator("#vg-tooltip-element")).to_have_text(hostile.labels[6])
    assert page.locator("img").count() == 0
    sort_by(page, ".held_out", "=1+1")
    assert labels(page, ".held_out") == [*reversed(hostile.labels), "Low", "Missing"]
    sort_by(page, ".held_out", "=1+1")
    assert labels(page, ".held_out") == ["Low", *hostile.labels, "Missing"]
    page.fill("#filter", "=1+1, <img")
    assert labels(page, ".held_out") == [hostile.labels[1], hostile.labels[6]]
    rows = list(csv.reader(io.StringIO(copied(page, ".held_out", "CSV"))))
    assert [row[0] for row in rows] == ["Method", "'=1+1", hostile.labels[6]]


def test_the_difference_plot_follows_the_sort_and_the_filter(visit, three):
    page = visit(three)
    expect_rows(page, ["ERM", "CORAL", "Mixup"])
    sort_by(page, ".held_out", "Average")
    expect_rows(page, ["CORAL", "Mixup", "ERM"])
    sort_by(page, ".baseline", "Difference")
    expect_rows(page, ["ERM", "CORAL", "Mixup"])
    page.fill("#filter", "mix, erm")
    expect_rows(page, ["ERM", "Mixup"])
    assert set(labels(page, ".trials")) == {"ERM", "Mixup"}
    expect(chart(page, ".curves").locator(".mark-line path")).to_have_count(2)


def test_the_filter_picks_a_whole_label_alone_everywhere_and_says_so(visit, study):
    for label, said in {"ERM": 0, "Match": 1, "Match (a=1, b=2)": 1}.items():
        study.classify(label, 0, {"a": [(0, said, 0.9), (1, 0, 0.9), (0, 0, 0.9)]})
    page = visit(study)
    page.set_viewport_size({"width": 1000, "height": 400})
    page.click("#filter")
    page.evaluate("scrollTo(0, 200)")
    page.keyboard.type(",,,")
    assert page.evaluate("scrollY") == 200
    both = ["Match", "Match (a=1, b=2)"]
    for words, kept in {"mat": both, "match": both[:1], both[1]: both[1:]}.items():
        page.fill("#filter", words)
        assert labels(page, ".held_out") == kept
    assert not shown(page, ".confusion, .mistakes").count()  # which are ERM's
    page.emulate_media(media="print")
    expect(shown(page, "#status")).to_contain_text("1 of 3 methods")
    page.emulate_media(media="screen")
    page.fill("#filter", "zzz")
    expect(shown(page, "#status")).to_have_text("No method matches “zzz”.")
    assert not shown(page, "table, figure").count()


def test_the_rule_and_the_metric_switch(visit, study):
    study.search("ERM", 0, [(90, 50), (80, 70)])
    page = visit(study)
    assert page.locator("#rule option").all_text_contents() == ["source-val", "oracle"]
    expect(shown(page, ".held_out td")).to_have_text(["50.0"])
    expect(page.locator(".alert")).to_be_hidden()
    page.select_option("#rule", "oracle")
    expect(shown(page, ".held_out td")).to_have_text(["71.5"])  # the last step, on four fifths
    expect(shown(page, ".recommendation")).to_contain_text(
        "No row is recommended", use_inner_text=True
    )
    expect(shown(page, ".chosen tbody")).to_contain_text("train.lr=0.1")
    expect(shown(page, ".curves figcaption").first).to_contain_text("[oracle]")
    expect(shown(page, ".alert")).to_contain_text("looked at the target")
    expect(shown(page, ".trials tr").filter(has_text="chosen")).to_contain_text("70.0")
    assert copied(page, ".held_out", "CSV") == "Method,a,Selection\nERM,71.5,oracle\n"
    page.reload()
    expect(shown(page, ".held_out td")).to_have_text(["71.5"])

    study.fit("ERM", 0, {"a": [0, 0]}, {"a": [1, 7]}, dataset="wages")
    page = visit(study)  # the study asked for no MAE, but its predictions give it
    expect(shown(page, "#board-2 .held_out td")).to_have_text(["5.000"])
    page.select_option("#metric", "mae")
    expect(shown(page, "#board-2 .held_out td")).to_have_text(["4.000"])
    expect(shown(page, ".recommendation .opening").last).to_contain_text("MAE")
    expect(shown(page, "#board-2 .source h4")).to_have_text("Source-validation MAE")
    expect(shown(page, "#board-1 .held_out td")).to_have_text(["50.0"])  # which has no MAE


def test_a_copy_is_the_command_lines_table_as_the_reader_left_it(visit, three):
    page = visit(three)
    for button in ("LaTeX", "CSV"):
        assert copied(page, ".held_out", button) == render(
            three.folder, format=button.lower(), table="held-out"
        )
    sort_by(page, ".held_out", "Average")
    page.fill("#filter", "erm,coral")
    latex, rows = copied(page, ".held_out", "LaTeX"), copied(page, ".held_out", "CSV").splitlines()
    assert re.search(r"caption\{.* Filtered to 2 of 3 rows[^{}]*\}\\label", latex)
    assert [row["Note"][:18] for row in csv.DictReader(rows)] == ["Filtered to 2 of 3"] * 2
    body = latex.split("\\midrule\n")[1].split("\\bottomrule")[0]
    assert [line.split(" & ")[0] for line in body.splitlines()] == ["CORAL", "ERM"]
    assert YAML().load(copied(page, ".yaml", "Copy")) == three.index.config


def test_a_saved_figure_has_its_key_and_is_light_even_in_the_dark(visit, three):
    page = visit(three)
    page.emulate_media(color_scheme="dark")
    page.fill("#filter", "erm, mixup")
    with page.expect_download() as download:
        shown(page, ".curves figure").first.get_by_role("button", name="Save SVG").click()
    assert download.value.suggested_filename == "curves-held-out-accuracy-toy-net.svg"
    svg = ElementTree.parse(download.value.path()).getroot()
    texts = {text.text: text.get("fill") for text in svg.iter(f"{SVG}text")}
    assert {"Held-out accuracy (%)", "ERM", "Mixup"} <= set(texts) and "CORAL" not in texts
    assert set(texts.values()) == {"currentColor"} and svg.get("color") is None  # and so black


def brightness(colour):
    return sum(ImageColor.getrgb(colour)) / 765


def test_dark_mode_keeps_text_readable_and_print_is_light(visit, three):
    page = visit(three)
    page.emulate_media(color_scheme="dark")
    card, tick = shown(page, ".held_out"), chart(page, ".curves").locator("text").first
    assert brightness(style(card, "backgroundColor")) < 0.2
    assert min(brightness(style(card, "color")), brightness(style(tick, "fill"))) > 0.6
    page.emulate_media(media="print")
    assert brightness(style(card, "backgroundColor")) == 1 and brightness(style(tick, "fill")) < 0.5


def test_a_phone_shows_the_recommendation_the_average_and_the_verdict(visit, three):
    three.row("A method with a very long name " * 3, dict.fromkeys(TARGETS, (1, 2, 3)))
    page = visit(three)
    for width in (390, 360):
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        expect(shown(page, ".command")).to_be_in_viewport(ratio=1)
        for card, heading in {".held_out": "Average", ".baseline": "On a new domain"}.items():
            box = shown(page, f"{card} thead th").filter(has_text=heading).bounding_box()
            assert box["x"] > 0 and box["x"] + box["width"] < width - 20
    command = f"dgbench export {three.folder} --method CORAL --refit -o model"
    assert copied(page, ".command", "Copy") == command


def test_a_phone_shows_no_part_of_a_number_and_keeps_the_target_in_view(visit, study):
    classes = [f"class number {i}" for i in range(8)]
    study.classify(
        "ERM", 0, {"cartoon": [(i, j, 0.9) for i in range(8) for j in (i, 0)]}, classes=classes
    )
    page = visit(study)
    page.set_viewport_size({"width": 360, "height": 740})
    box, whole = shown(page, ".by_class .scroll"), set()
    for left in range(0, 700, 25):
        box.evaluate(
            "(e, left) => (e.scrollLeft = left, new Promise(done => requestAnimationFrame("
            "() => requestAnimationFrame(done))))",
            left,
        )
        target, *cells = box.locator("td").evaluate_all("""all => all.map(e => {
            const text = new Range(); text.selectNodeContents(e);
            const {left, right} = text.getBoundingClientRect();
            return {left, right, shows: getComputedStyle(e).color != "rgba(0, 0, 0, 0)"}})""")
        assert target["shows"] and 60 < target["left"] < target["right"] < 220
        readable = {i: cell for i, cell in enumerate(cells) if cell["shows"]}
        assert all(target["right"] < c["left"] < c["right"] < 338 for c in readable.values())
        whole |= set(readable)
    assert len(whole) == 8


def test_a_tap_on_a_legend_lifts_one_line(visit, three):
    curves = chart(visit(three), ".curves")
    key(curves).get_by_text("CORAL").tap(force=True)
    expect(curves.locator(".mark-line path[opacity='1']")).to_have_count(1)
    assert lines(curves, "opacity") == ["0.1", "1", "0.1"]


def test_a_study_in_which_nothing_was_learnt_shows_chance(visit, study):
    for label, seed in itertools.product(("ERM", "New"), (0, 1)):
        kept = study.classify(label, seed, {"a": [(0, 0, 0.5), (1, 0, 0.5)] * 10}, classes="ny")
        kept.model = ModelCard(classes=["n", "y"], kind="rows", shape=[3])
        study.store.save_record(kept)
    page = visit(study)
    expect(shown(page, ".recommendation .opening")).to_contain_text("Use none of these")
    assert not shown(page, ".command").count()
    expect(chart(page, ".curves").get_by_text("chance")).to_be_visible()
    expect(chart(page, ".confusion").locator(".role-mark text")).to_have_text(["100", "100"])
    expect_rows(page, ["ERM", "New"])


def test_print_has_every_row_and_every_chart(visit, study):
    for seed, label in itertools.product(range(23), ("ERM", "B", "C", "D")):
        study.record(trial := f"{label}{seed}", {"a": seed})
        study.cell(label, seed, [Candidate(trial=trial, values={"train.lr": seed})])
    page = visit(study)
    box = shown(page, ".chosen .scroll")
    assert box.evaluate("e => e.scrollHeight > e.clientHeight")
    assert shown(page, ".chart:empty").count()  # those that are far down
    page.pdf()
    assert not shown(page, ".chart:empty").count()
    page.emulate_media(media="print")
    assert box.evaluate("e => e.scrollHeight == e.clientHeight")
    assert len(labels(page, ".chosen")) == 92 and not shown(page, ".controls, .tools").count()


def test_fifty_methods_share_no_colour_and_come_forward_when_asked(visit, study):
    for i in range(50):
        study.row(f"m{i:02}" if i else "ERM", {"a": [i]})
    page = visit(study)
    expect(shown(page, ".recommendation .opening")).to_contain_text("Use m49.")
    assert len(labels(page, ".held_out")) == 50
    curves = chart(page, ".curves")
    expect(key(curves)).to_have_count(10)
    assert set(key(curves).all_text_contents()) == {"ERM", *(f"m{i}" for i in range(41, 50))}
    expect(curves).to_contain_text("40 more are grey")
    assert len(lines(curves, "stroke")) == 50 and len(set(lines(curves, "stroke"))) == 11
    page.fill("#filter", "m01, m02, m03")
    expect(key(chart(page, ".curves"))).to_have_text(["m03", "m02", "m01"])
    in_table = [style(th, "color", "::before") for th in shown(page, ".held_out tbody th").all()]
    assert set(map(ImageColor.getrgb, lines(curves, "stroke"))) == set(
        map(ImageColor.getrgb, in_table)
    )


def test_the_gallery_marks_which_matches_are_right(visit, three):
    Image.new("L", (5, 5)).save(file := io.BytesIO(), "png")
    both = dict.fromkeys("tu", png := base64.b64encode(file.getvalue()).decode())
    row = GalleryRow(label="7", anchor_domain="s", anchor=png, learnt=both, true=both)
    row.is_true = {"t": True, "u": False}
    three.record("matches", {}, role="preparation", gallery=[row])
    three.index.cells[0].candidates[0].preparations = ["matches"]
    three.store.save_study(three.index)
    page = visit(three)
    images = page.locator(".gallery img").evaluate_all("a => a.map(i => [i.alt, i.naturalWidth])")
    assert images == [[alt, 5] for alt in ("anchor", "right match", "wrong match", "true match")]
    assert style(page.locator("td .right"), "content", "::after") == '"✓"'
    expect(page.locator(".gallery p")).to_contain_text("1 of these 2 are right")
