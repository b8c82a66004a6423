"""The page of demos in a real browser."""

import subprocess
import sys

import pytest
from report.test_browser import browser, pytestmark  # noqa: F401

SCREENS = [(1280, 720), (390, 664), (320, 568)]
FRAME = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    yield context.new_page()
    context.close()


@pytest.fixture
def page(tab, demo_page):
    faults = []

    def note(fault):
        faults.append(str(fault))

    tab.on("console", note)
    tab.on("pageerror", note)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(media="screen")
    tab.goto("about:blank")
    tab.goto(demo_page.as_uri())
    yield tab
    assert faults == []


def copy_by_keyboard(demo):
    demo.locator("input").last.focus()
    demo.page.keyboard.press("ArrowRight")
    demo.page.keyboard.press("Tab")
    assert demo.get_by_role("button", name="Copy").evaluate("button => button === document.activeElement")
    demo.page.keyboard.press("Enter")
    demo.get_by_text("Copied").wait_for()
    return demo.page.evaluate("navigator.clipboard.readText()")


def test_the_keyboard_copies_a_script_that_prints_the_caption(page, tmp_path):
    for demo in reversed(page.locator(".demo").all()):
        script = copy_by_keyboard(demo)
        assert script == demo.locator("pre").text_content()
    (path := tmp_path / "copied.py").write_text(script, "utf-8")
    printed = subprocess.run([sys.executable, path], capture_output=True, text=True, check=True).stdout.strip()
    assert "step=0.03, start=1.6" in script and printed.startswith("After")
    assert demo.locator(".verdict").inner_text().startswith(printed)


def test_copying_works_where_the_clipboard_is_withheld(page):
    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject(new Error()); }")
    demo = page.locator("#demo-3")
    assert copy_by_keyboard(demo).strip() == demo.locator("pre").text_content().strip()
    assert "degree=4" in demo.locator("pre").inner_text()


def test_after_back_thumbs_and_pictures_agree(page):
    def state():
        page.evaluate(FRAME)
        return page.locator(".stage").evaluate_all(
            "stages => stages.map(s => [[...s.querySelectorAll('input')].map(i => i.value), s.innerHTML])"
        )

    for slider in page.get_by_role("slider").all():
        slider.fill("0")
    before = state()
    page.goto("about:blank")
    page.go_back()
    assert state() == before


def test_every_slider_has_a_name_and_says_its_value(page):
    named = [
        (1, "Step size", "0.03"),
        (1, "Start", "1.6"),
        (2, "Step size", "0.11"),
        (2, "Surface", "narrow bowl"),
        (3, "Degree", "3"),
        (4, "Degree", "9"),
        (4, "Mean squared coefficient", "1"),
        (5, "alpha", "0.001"),
        (6, "Shared noise", "2"),
    ]
    assert page.get_by_role("slider").count() == len(named)
    for demo, name, value in named:
        slider = page.locator(f"#demo-{demo}").get_by_role("slider", name=name, exact=True)
        assert slider.get_attribute("aria-valuetext") == value


@pytest.mark.parametrize(("width", "height"), SCREENS)
def test_the_caption_is_in_view_at_every_position_and_nothing_scrolls_sideways(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    faults = page.evaluate("""() => {
      const faults = [];
      const seen = (node) => {
        const box = node.getBoundingClientRect();
        return box.top > -1 && box.bottom < innerHeight + 1 && box.right <= innerWidth;
      };
      for (const input of document.querySelectorAll("input")) {
        const demo = input.closest(".demo"), caption = demo.querySelector(".verdict");
        demo.querySelector("details").open = true;
        for (let place = 0; place <= input.max; place++) {
          input.scrollIntoView({ block: "end" });
          input.value = place;
          input.dispatchEvent(new Event("input", { bubbles: true }));
          if (!seen(input) || !seen(caption)) faults.push(`${input.id} at ${place} hides its caption`);
          if (document.documentElement.scrollWidth > innerWidth) faults.push(`${input.id} at ${place} is too wide`);
        }
        for (const chart of demo.querySelectorAll("figure")) {
          chart.scrollIntoView({ block: "end" });
          const covered = chart.getBoundingClientRect().top < caption.getBoundingClientRect().bottom;
          if (covered || ![input, caption, chart].every(seen)) faults.push(`${input.id} is not seen with its chart`);
        }
      }
      return faults;
    }""")
    assert faults == []


def test_the_best_degree_and_the_zero_line_are_drawn(page):
    errors = page.locator("#demo-3 figure").last
    assert "best degree: 3" in errors.locator("figcaption").inner_text()
    middle = "node => node.getBBox().x + node.getBBox().width / 2"
    line, dot = (errors.locator(tag).last.evaluate(middle) for tag in ("polyline", "circle"))
    assert line == pytest.approx(dot, abs=0.01)
    weights = page.locator("#demo-5 figure").last
    zero, label = weights.locator("polyline").bounding_box(), weights.get_by_text("0", exact=True).bounding_box()
    assert zero["width"] > 300 and label["y"] < zero["y"] < label["y"] + label["height"]


def test_marks_say_when_they_leave_the_chart(page):
    for slider in page.get_by_role("slider").all():
        slider.fill(slider.get_attribute("max"))
    assert "run off the chart" in page.locator("#demo-4 .verdict").inner_text()
    assert "degree 25 (partly off the chart)" in page.locator("#demo-3 figcaption").first.inner_text()
    assert "off the chart" not in page.locator("#demo-6 figcaption").last.inner_text()


@pytest.mark.parametrize("size", [(1280, 720), (740, 360)])
def test_tab_brings_a_slider_into_view_with_its_charts(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.locator("#demo-3 summary").focus()
    page.keyboard.press("Tab")
    for part in page.locator("#demo-4 input, #demo-4 figure > svg").all():
        assert (box := part.bounding_box())["y"] >= -1 and box["y"] + box["height"] <= size[1] + 1


def test_charts_take_their_colours_from_the_theme(page):
    page.evaluate("for (const name of ['ink', 'line']) document.body.style.setProperty(`--${name}`, 'rgb(1, 2, 3)')")
    for mark, paint in [("circle[r='5']", "fill"), (".rule", "stroke"), (".axis", "fill")]:
        found = page.locator(f"#demo-1 {mark}").first.evaluate(f"node => getComputedStyle(node).{paint}")
        assert found == "rgb(1, 2, 3)"


def test_print_keeps_settings_captions_and_whole_code_but_no_controls(page):
    page.locator("#demo-2 summary").click()
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    shown = [page.locator(f"{part}:visible").count() for part in ("input", "button", "b", ".verdict", "figure", "pre")]
    assert shown == [0, 0, 9, 6, 12, 1]
    assert page.locator("#demo-2 pre").evaluate("code => code.scrollWidth <= code.clientWidth")
    assert max(demo.bounding_box()["height"] for demo in page.locator(".demo:not(#demo-2)").all()) < 1000
