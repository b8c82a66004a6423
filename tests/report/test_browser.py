"""Both pages in a real browser, on phones, in the dark and in print."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import leastwise as lw
from leastwise.report.headline import Headline
from leastwise.report.palette import BLUE, ORANGE

SIDES = ("north", "south", "east")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the browser tests need chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield (launched := playwright.chromium.launch(executable_path=CHROMIUM, args=quiet))
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that it fits the screen and made no complaint, dialog or request."""
    page, faults, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path, width=375):
        page.set_viewport_size({"width": width, "height": 700})
        page.goto(path.as_uri())
        return page

    yield open_file
    assert faults == []
    assert {url for url in requests if not url.startswith(("data:", "about:"))} == {page.url}
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    page.close()


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    """Long names, large numbers, accents, a test fraction, a warning, and more terms than a page holds."""
    random = np.random.default_rng(0)
    towns = ["São Paulo", "Tromsø", *(f"Town {place}" for place in range(148))]
    data = {f"total_floor_area_of_the_{side}_wing_in_square_metres": random.normal(size=900) for side in SIDES}
    data["price"] = 1e7 * (sum(data.values()) + random.normal(size=900))
    model = lw.fit(data | {"town": ["Aa"] * 6 + towns * 5 + towns[:144]}, "price", "ols", cv=None, test=0.05)
    path = tmp_path_factory.mktemp("long") / "report.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Headline, "warnings", ["A <b>leak</b>."])
        model.report(path)
    return path


@pytest.fixture(scope="module")
def smooth_report(table, tmp_path_factory):
    data = table | {"y": 1e7 * (table["x"] - 3) * table["z"]}
    lw.fit(data, "y ~ s(x) + s(z) + s(x, z)", cv=None).report(path := tmp_path_factory.mktemp("smooth") / "report.html")
    return path


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), dtype=int)


def test_long_names_give_pictures_their_own_titles_and_test_rows_are_mentioned(visit, long_report):
    page = visit(long_report)
    assert [page.get_by_alt_text(f"of_the_{side}_wing").count() for side in SIDES] == [1, 1, 1]
    assert "Test rows (" in page.inner_text("#data")
    assert page.locator(".answer + [role=alert]").all_inner_texts() == ["A <b>leak</b>."]


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_shows_each_term_with_its_interval_and_never_scrolls_sideways(visit, long_report, width):
    page = visit(long_report, width)
    assert page.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    for cell in page.locator(".coefficients tbody tr").nth(1).locator("td").all():
        assert 0 <= (box := cell.bounding_box())["x"] < box["x"] + box["width"] <= width
        assert cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")


@pytest.mark.parametrize("width", [320, 390])
def test_a_table_of_effects_in_words_fits_a_phone(visit, smooth_report, width):
    box = visit(smooth_report, width).locator(".effects").bounding_box()
    assert box["x"] + box["width"] <= width


def test_the_filter_counts_and_ignores_accents_and_spaces(visit, long_report):
    page = visit(long_report)
    terms, count = page.locator(".coefficients tbody tr:visible .name"), page.get_by_role("status")
    total = terms.count()
    assert count.inner_text() == f"{total} terms"
    for typed, found in [("  sao   PAULO ", "São Paulo"), ("tromso", "Tromsø"), ("tówn 147", "Town 147")]:
        page.fill("#search", typed)
        assert terms.all_inner_texts() == [f"town[{found}]"] and count.inner_text().startswith(f"1 of {total} ")
    page.fill("#search", "<nowhere>")
    assert terms.count() == 0 and count.inner_text().startswith("No match for “<nowhere>”")


def test_after_back_the_rows_agree_with_the_word(visit, long_report):
    page = visit(long_report)
    page.fill("#search", "wing")
    page.goto("about:blank")
    page.go_back()
    page.get_by_role("status").get_by_text("3 of ").wait_for(timeout=5000)
    assert page.input_value("#search") == "wing" and page.locator(".coefficients tbody tr:visible").count() == 3


def test_the_dark_theme_darkens_pictures_and_keeps_their_hues(visit, smooth_report):
    page = visit(smooth_report)
    heat = page.get_by_alt_text(" by ").first
    light = pixels(heat.screenshot())
    page.emulate_media(color_scheme="dark")
    dark, paper = pixels(heat.screenshot()), pixels(page.screenshot())[0, 0]
    assert paper.max() < 40 and np.abs(dark[5, -5] - paper).max() <= 1
    warmth, dark_warmth = (each[..., 0] - each[..., 2] for each in (light, dark))
    for side in (warmth > 60, warmth < -60):
        assert side.sum() > 500 and (warmth * dark_warmth > 0)[side].all()
    assert pixels(page.locator("h1").screenshot()).max() > 200


def test_an_inline_picture_is_darkened_once_whether_or_not_it_uses_the_variables(visit, smooth_report):
    page = visit(smooth_report)
    page.emulate_media(color_scheme="dark")
    fills = ["var(--ink)", "#1f2933", BLUE, ORANGE]
    marks = "".join(f'<rect x="{10 * at}" width="10" height="10" fill="{fill}"/>' for at, fill in enumerate(fills))
    page.locator("h1").evaluate("(h, all) => h.innerHTML = `<svg width=40 height=10><svg>${all}</svg></svg>`", marks)
    variable, fixed, blue, orange = pixels(page.locator("h1 > svg").screenshot())[5, 5::10]
    assert (variable == fixed).all() and fixed.min() > 170 and (blue.argmax(), orange.argmax()) == (2, 0)


@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="reading a PDF needs poppler-utils")
def test_print_is_light_and_short_and_keeps_headings_and_bars(visit, long_report, tmp_path):
    page = visit(long_report)
    page.emulate_media(color_scheme="dark")
    page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4")
    sheets = subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True).split("\f")[:-1]
    headed = ["Std error" in sheet for sheet in sheets if "town[" in sheet]
    assert len(sheets) <= 7 and len(headed) > 1 and all(headed) and "A <b>leak</b>." in sheets[0]
    page.add_style_tag(content="main { visibility: hidden; } .bar { visibility: visible; }")
    page.pdf(path=pdf, format="A4", page_ranges="1")
    first = pixels(subprocess.check_output(["pdftoppm", "-png", "-r", "50", pdf]))
    assert np.median(first) == 255 and (first == [0x00, 0x72, 0xB2]).all(axis=2).sum() > 300


def test_the_table_sorts_and_filters(visit, table, tmp_path):
    model = lw.fit(table | {"copy": table["x"]}, "y ~ x + copy + z + g", "ols")
    model.report(tmp_path / "report.html")
    page, coefficients = visit(tmp_path / "report.html"), model.coefficients()
    terms = page.locator(".coefficients tbody tr:visible .name")
    assert terms.all_inner_texts() == coefficients["term"].to_list()
    for heading, column in [("Estimate", "estimate"), ("Std error", "std_error")]:
        for descending in (True, False):
            page.get_by_role("button", name=heading).click()
            expected = coefficients.sort(column, descending=descending, nulls_last=True)
            assert terms.all_inner_texts() == expected["term"].to_list()
    page.get_by_role("button", name="Term").click()
    assert terms.all_inner_texts() == sorted(coefficients["term"], key=str.lower)
    page.fill("#search", "oak")
    assert terms.all_inner_texts() == ["g[Oak]"]


def test_hostile_names_stay_text_and_every_picture_loads(visit, hostile, tmp_path):
    hostile.report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    terms = page.locator(".coefficients tbody .name").all_inner_texts()
    assert {"<script>alert(1)</script>", "g[$x^{$]", "g[</td><img src=x onerror=alert(2)>]"} <= set(terms)
    assert page.title() == "A model of $y^{$" and page.locator("script").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10


def test_every_slider_changes_its_picture_and_its_python(visit, demo_page):
    demos = visit(demo_page).locator(".demo").all()
    assert len(demos) == 6
    for demo in demos:
        for slider in demo.locator("input").all():
            seen = set()
            for place in ("0", slider.get_attribute("max"), slider.input_value()):
                slider.fill(place)
                picture = demo.locator("figure").first.inner_html()
                assert "NaN" not in picture
                seen.add((place, picture, demo.locator(".call").text_content()))
            places, pictures, calls = map(set, zip(*seen, strict=True))
            assert len(places) == len(pictures) == len(calls) > 1
